#include "cli/connection.h"
#include "cli/output.h"
#include "cli/reader.h"
#include "cli/selection.h"
#include "common/direct_calls.h"
#include "common/mark.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct verification {
    const struct settings *settings;
    struct client *client; /* NULL if the instance does not run. */
    bool compare;
    json_t *rows; /* NULL unless the output is JSON. */
};

struct comparison {
    int fd;
    char *block;
    uint64_t equal; /* Bytes from the start. */
    bool differs;
};

static int compare_block(const char *bytes, size_t length, uint64_t offset, void *arg)
{
    struct comparison *comparison = arg;
    ssize_t got = pread(comparison->fd, comparison->block, length, (off_t)offset);

    if (got < 0)
        return -errno;
    size_t same = memcmp(bytes, comparison->block, (size_t)got) == 0 ? (size_t)got : 0;
    while (same < (size_t)got && bytes[same] == comparison->block[same])
        same++;
    comparison->equal = offset + same;
    comparison->differs = same < length;
    return comparison->differs;
}

static int compare_with_cache(const struct verification *verification, const char *path, char *fault,
                              size_t room)
{
    struct cached_file state;

    int error = act_on_path(verification->client, path, FILE_QUERY, &state);
    if (error || !state.known)
        return error;
    struct comparison comparison = {.fd = direct_open(AT_FDCWD, path, O_RDONLY, 0)};
    if (comparison.fd < 0)
        return comparison.fd;
    /* The page cache is dropped, so that the bytes really come from the disk. */
    posix_fadvise(comparison.fd, 0, 0, POSIX_FADV_DONTNEED);
    comparison.block = malloc(READER_BLOCK);
    error = comparison.block ? read_through_cache(verification->client, verification->settings, path,
                                                  compare_block, &comparison)
                             : -ENOMEM;
    if (comparison.differs)
        snprintf(fault, room, "the disk differs from the cache at byte %" PRIu64, comparison.equal);
    free(comparison.block);
    close(comparison.fd);
    return error;
}

/* Leaves `fault` empty if the file is whole. */
static int find_fault(const struct verification *verification, const char *path, char *fault, size_t room)
{
    struct mark mark;
    int fd = direct_open(AT_FDCWD, path, O_PATH, 0);

    if (fd < 0)
        return fd;
    int error = mark_read(fd, &mark);
    close(fd);
    if (error == -ENODATA)
        return verification->compare ? compare_with_cache(verification, path, fault, room) : 0;
    if (error == -ERR_LATER_FORMAT)
        snprintf(fault, room, "a later release of UniviStor has the rest");
    else if (error)
        return error;
    else if (verification->client && client_run(verification->client) == mark.run)
        snprintf(fault, room, "it is still being written or flushed; see `univistor wait`");
    else
        snprintf(fault, room, "instance '%s' has the rest; if it has died, run `univistor recover`",
                 mark.instance);
    return 0;
}

static int verify_file(const char *path, const struct stat *status, void *arg)
{
    const struct verification *verification = arg;
    char fault[256] = "";

    (void)status;
    int error = find_fault(verification, path, fault, sizeof fault);
    if (error)
        return fail_on("verify", path, error);
    if (verification->rows) {
        json_array_append_new(verification->rows,
                              json_pack("{so sb so*}", "path", json_text(path), "whole", !fault[0], "reason",
                                        fault[0] ? json_text(fault) : NULL));
    } else {
        print_name(stdout, path);
        printf(": %s%s\n", fault[0] ? "NOT WHOLE: " : "whole", fault);
    }
    return fault[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_verify(struct invocation *invocation)
{
    struct verification verification = {.settings = &invocation->settings,
                                        .compare = flag_given(invocation, "compare")};
    int status = EXIT_SUCCESS;

    int error = connect_to_instance(verification.settings, &verification.client);
    if (error && verification.compare)
        return fail(error);
    if (error)
        verification.client = NULL;
    verification.rows = flag_given(invocation, "json") ? json_array() : NULL;
    for (char **path = invocation->arguments; *path; path++)
        status |= walk_files(*path, verify_file, &verification);
    if (verification.rows)
        status |= print_json(verification.rows);
    client_disconnect(verification.client);
    return status;
}

const struct command verify_command = {
    .name = "verify",
    .usage = "PATH...",
    .summary = "Say whether files are whole on disk",
    .details = "A file is whole unless some instance, live or dead, has yet to flush it. This needs no "
               "running instance, "
               "and flushes nothing. A folder stands for the files below it. The exit status is 0 only if "
               "all are whole.",
    .flags = {{"compare", NULL, "Also read files that are still cached back from the disk, and compare", 0},
              JSON_FLAG},
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run_verify,
};
