#include "cli/arrival.h"
#include "cli/connection.h"
#include "cli/deferred.h"
#include "cli/output.h"
#include "cli/reader.h"
#include "cli/selection.h"
#include "common/abandoned.h"
#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/value.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

#define FAULT_MAX (PATH_MAX + 256)
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+/"

struct file {
    char *path;
    struct sighting seen;
};

struct verification {
    const struct settings *settings;
    struct client *client; /* NULL if the instance does not run. */
    bool compare;
    json_t *rows; /* NULL unless the output is JSON. */
    struct arrivals arrivals;
    struct file *files; /* With --wait: those that the last walk found. */
    size_t count;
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

static void describe_for_good(const char *path, const char *what, char *fault, size_t room)
{
    /* People paste the command into a shell. */
    const bool is_plain = *path != '-' && !path[strspn(path, PLAIN_CHARACTERS)];

    snprintf(fault, room, "%s, or keep it as it is with `univistor recover --accept %s`", what,
             is_plain ? path : "PATH");
}

/* Leaves `fault` empty if the file is whole. */
static int find_fault(const struct verification *verification, const char *path, const struct sighting *seen,
                      char *fault, size_t room)
{
    if (seen->is_folder && seen->error == -ENODATA)
        return 0;
    if (seen->flaw == FLAW_UNCLOSED)
        describe_for_good(path, "never closed, since its writer was killed; write it anew", fault, room);
    else if (seen->flaw == FLAW_COPIED)
        describe_for_good(path, "it is a copy of a file that was not whole; delete it and copy it anew",
                          fault, room);
    else if (seen->error == -ENODATA)
        return verification->compare ? compare_with_cache(verification, path, fault, room) : 0;
    else if (seen->error == -ERR_LATER_FORMAT)
        snprintf(fault, room, "a later release of UniviStor has the rest");
    else if (seen->error)
        return seen->error;
    else if (run_is_abandoned(verification->settings->state_dir, seen->mark.run))
        describe_for_good(path,
                          seen->is_folder ? "some of its files may be lost; write them anew"
                                          : "some of its bytes are lost; write it anew",
                          fault, room);
    else if (arrival_run_has_ended(&verification->arrivals, seen->mark.run))
        snprintf(fault, room, "instance '%s' has ended without flushing it; run `univistor recover`",
                 seen->mark.instance);
    else if (verification->client && client_run(verification->client) == seen->mark.run)
        snprintf(fault, room, "it is still being written or flushed; see `univistor wait`");
    else
        snprintf(fault, room, "instance '%s' has the rest; if it has died, run `univistor recover`",
                 seen->mark.instance);
    return 0;
}

static int report(const struct verification *verification, const char *path, const struct sighting *seen)
{
    char fault[FAULT_MAX] = "";

    int error = find_fault(verification, path, seen, fault, sizeof fault);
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

static int verify_file(const char *path, const struct stat *status, void *verification)
{
    const struct sighting seen = arrival_look(path);

    (void)status;
    return report(verification, path, &seen);
}

/* Only the instance that has marked a folder knows which of the files on the disk it is still writing. */
static bool is_known_to_be_real(const struct verification *verification, const char *path,
                                const struct mark *mark)
{
    struct name_reply reply;
    struct stat status;

    return verification->client && client_run(verification->client) == mark->run &&
           deferred_prepare(verification->client, path, NAME_LOOK, &reply) == 0 &&
           reply.verdict == NAME_ON_DISK && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* A deferred folder above the path counts too. While that is behind, the path need not be there yet. */
static int walk(const char *path, file_visitor visit, struct verification *verification)
{
    char above[PATH_MAX];
    struct mark mark;
    int status = EXIT_SUCCESS;

    for (char *slash = path_resolve(path, above) == 0 ? strrchr(above, '/') : NULL; slash && slash > above;
         slash = strrchr(above, '/')) {
        *slash = '\0';
        const int error = folder_mark_read(above, &mark);
        if ((error && error != -ERR_LATER_FORMAT) ||
            (!error && is_known_to_be_real(verification, path, &mark)))
            continue;
        status |= visit(above, NULL, verification);
        if (access(path, F_OK) != 0)
            return status;
    }
    return status | walk_files_and_marks(path, visit, visit, verification);
}

static int note_file(const char *path, const struct stat *status, void *arg)
{
    struct verification *verification = arg;

    (void)status;
    APPEND(verification->files, verification->count,
           (struct file){must_have(strdup(path)), arrival_look(path)});
    return EXIT_SUCCESS;
}

static void forget_files(struct verification *verification)
{
    for (size_t i = 0; i < verification->count; i++)
        free(verification->files[i].path);
    free(verification->files);
    verification->files = NULL;
    verification->count = 0;
}

/* Returns whether what the walk found is out of date now. */
static bool await_files(struct verification *verification)
{
    bool is_outdated = false;

    for (size_t i = 0; i < verification->count; i++) {
        const struct file *file = &verification->files[i];

        if (arrival_is_expected(&verification->arrivals, &file->seen)) {
            arrival_await(&verification->arrivals, file->path);
            is_outdated = true;
        }
        /* The file vanished during the walk, and may have a new name that the walk has missed. */
        is_outdated |= file->seen.error == -ENOENT && seconds_now() < verification->arrivals.deadline &&
                       access(file->path, F_OK) != 0;
    }
    return is_outdated;
}

/* Files come, go and are written again during a wait. So the report is of a walk that had nothing to wait
 * for, or that failed. */
static int await_all(struct verification *verification, char **paths)
{
    int status = EXIT_SUCCESS;

    do {
        forget_files(verification);
        for (char **path = paths; *path; path++)
            status |= walk(*path, note_file, verification);
    } while (status == EXIT_SUCCESS && await_files(verification));
    return status;
}

static int report_all(struct verification *verification, const struct invocation *invocation)
{
    const bool has_waited = flag_given(invocation, "wait");
    int status = EXIT_SUCCESS;

    /* Only a comparison needs the servers, and ones that hang must not make a wait outlast its limit. */
    if (verification->compare || !has_waited) {
        int error = connect_to_instance(verification->settings, &verification->client);
        if (error && verification->compare)
            return fail(error);
    }
    verification->rows = flag_given(invocation, "json") ? json_array() : NULL;
    for (size_t i = 0; i < verification->count; i++)
        status |= report(verification, verification->files[i].path, &verification->files[i].seen);
    for (char **path = invocation->arguments; *path && !has_waited; path++)
        status |= walk(*path, verify_file, verification);
    if (verification->rows)
        status |= print_json(verification->rows);
    client_disconnect(verification->client);
    return status;
}

static int run_verify(struct invocation *invocation)
{
    const char *timeout_text = flag_value(invocation, "timeout");
    const bool waits = flag_given(invocation, "wait");
    double timeout = INFINITY;

    if (timeout_text && !waits)
        return usage_error(invocation, "give --timeout only with --wait.");
    if (timeout_text && !parse_seconds(timeout_text, &timeout))
        return usage_error(invocation, "--timeout cannot be '%s': give a time such as 30 or 10min.",
                           timeout_text);

    await_fresh_names(invocation->arguments);

    struct verification verification = {
        .settings = &invocation->settings,
        .compare = flag_given(invocation, "compare"),
        .arrivals = {.settings = &invocation->settings, .deadline = seconds_now() + timeout}};
    int status = waits ? await_all(&verification, invocation->arguments) : EXIT_SUCCESS;

    status |= report_all(&verification, invocation);
    forget_files(&verification);
    arrivals_free(&verification.arrivals);
    return status;
}

const struct command verify_command = {
    .name = "verify",
    .usage = "PATH...",
    .summary = "Say whether files are whole on disk, or wait until they are",
    .details =
        "A file is whole unless some instance, live or dead, has yet to flush it, its writer was killed, or "
        "it is "
        "a copy of a file that was not whole. This works on any node, needs no running instance, "
        "and flushes nothing. A folder stands for the files below it, and a deferred one is not whole while "
        "the disk lacks any. The exit status is 0 only if "
        "all are whole.\n"
        "--wait does not wait for a file whose instance is known to have ended, nor for a path to appear.",
    .flags = {{"wait", NULL, "First wait until the files are whole, or cannot become so", 0},
              {"timeout", "TIME", "Wait no longer than this", 0},
              {"compare", NULL, "Also read files that are still cached back from the disk, and compare", 0},
              JSON_FLAG},
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run_verify,
};
