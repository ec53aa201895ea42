#include "cli/connection.h"
#include "cli/deferred.h"
#include "cli/progress.h"
#include "cli/reader.h"
#include "cli/selection.h"
#include "client/names.h"
#include "common/direct_calls.h"
#include "common/range.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOLE_BYTES (64 * KIB)

struct copy {
    struct client *client;
    const struct settings *settings;
    const char *source; /* The file or folder that was asked for. */
    char target[PATH_MAX];
    struct progress progress;
    uint64_t done;
    uint64_t total;
    int out;
    bool sparse; /* `out` is a new file, so zeros need no writing. */
    uint64_t length;
};

static int write_all(int fd, const char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t written = write(fd, bytes, length);
        if (written < 0 && errno != EINTR)
            return -errno;
        bytes += written < 0 ? 0 : written;
        length -= written < 0 ? 0 : (size_t)written;
    }
    return 0;
}

static int write_block(const char *bytes, size_t length, uint64_t offset, void *arg)
{
    struct copy *copy = arg;
    int error = 0;

    for (size_t at = 0; at < length && !error; at += HOLE_BYTES) {
        size_t part = min_u64(HOLE_BYTES, length - at);
        if (copy->sparse && bytes[at] == 0 && memcmp(bytes + at, bytes + at + 1, part - 1) == 0)
            error = lseek(copy->out, (off_t)part, SEEK_CUR) < 0 ? -errno : 0;
        else
            error = write_all(copy->out, bytes + at, part);
    }
    copy->length = offset + length;
    copy->done += length;
    progress_update(&copy->progress, copy->done, max_u64(copy->done, copy->total));
    return error;
}

static int copy_to(struct copy *copy, const char *path, int out, bool sparse)
{
    copy->out = out;
    copy->sparse = sparse;
    copy->length = 0;
    return read_through_cache(copy->client, copy->settings, path, write_block, copy);
}

static int replace(struct client *client, const char *draft, const char *target)
{
    struct removal removal;
    int old = direct_open(AT_FDCWD, target, O_PATH | O_NOFOLLOW, 0);
    const bool is_doomed = old >= 0 && client_doom(client, old, true, &removal) == 0;

    release_doomed(&old);
    const int error = direct_rename(AT_FDCWD, draft, AT_FDCWD, target, 0);
    if (!error && is_doomed)
        client_unlinked(client, old, &removal);
    if (old >= 0)
        close(old);
    return error;
}

/* The copy has another name until it is synced, so that one cut short never passes for whole. */
static int copy_to_new_file(struct copy *copy, const char *path, mode_t permissions, const char *target)
{
    const char *slash = strrchr(target, '/');
    char draft[PATH_MAX + 32];
    mode_t mask = umask(0);

    umask(mask);
    snprintf(draft, sizeof draft, "%.*s.partial-copy-XXXXXX", slash ? (int)(slash + 1 - target) : 0, target);
    int out = mkostemp(draft, O_CLOEXEC);
    if (out < 0)
        return explain(-errno, "cannot create %s: %s", target, strerror(errno));

    int error = copy_to(copy, path, out, true);
    if (!error && (ftruncate(out, (off_t)copy->length) != 0 || fchmod(out, permissions & ~mask) != 0 ||
                   fsync(out) != 0))
        error = -errno;
    if (close(out) != 0 && !error)
        error = -errno;
    if (!error)
        error = replace(copy->client, draft, target);
    if (error)
        direct_unlink(AT_FDCWD, draft, 0);
    return error;
}

static int copy_to_device(struct copy *copy, const char *path, const char *target)
{
    int out = direct_open(AT_FDCWD, target, O_WRONLY, 0);

    if (out < 0)
        return explain(out, "cannot write %s: %s", target, error_text(out));
    int error = copy_to(copy, path, out, false);
    if (close(out) != 0 && !error)
        error = explain(-errno, "cannot write %s: %s", target, strerror(errno));
    return error;
}

static int copy_one(struct copy *copy, const char *path, const struct stat *status, const char *target)
{
    char resolved[PATH_MAX];
    struct stat old;

    if (strcmp(target, "-") == 0)
        return copy_to(copy, path, STDOUT_FILENO, false);
    if (stat(target, &old) != 0)
        return copy_to_new_file(copy, path, status->st_mode & ACCESSPERMS, target);
    if (old.st_dev == status->st_dev && old.st_ino == status->st_ino)
        return explain(-EINVAL,
                       "the copy would be the file itself. `univistor flush` puts it on disk in place.");
    if (!S_ISREG(old.st_mode))
        return copy_to_device(copy, path, target);
    return realpath(target, resolved) ? copy_to_new_file(copy, path, old.st_mode & ACCESSPERMS, resolved)
                                      : -errno;
}

/* Makes the folders that `path` names from its byte `from` on. */
static void make_folders(char *path, size_t from)
{
    for (char *slash = path + from; (slash = strchr(slash, '/')); slash++) {
        *slash = '\0';
        mkdir(path, 0777); /* Creating the file reports any failure. */
        *slash = '/';
    }
}

static int copy_file(const char *path, const struct stat *status, void *arg)
{
    struct copy *copy = arg;
    const char *below = path + strlen(copy->source);
    char target[PATH_MAX];
    int error = -ENAMETOOLONG;

    if (snprintf(target, sizeof target, "%s%s%s", copy->target, *below && *below != '/' ? "/" : "", below) <
        PATH_MAX) {
        make_folders(target, strlen(copy->target));
        error = copy_one(copy, path, status, target);
    }
    if (!error)
        return EXIT_SUCCESS;
    progress_end(&copy->progress);
    return fail_on("copy", path, error);
}

static int count_file(const char *path, const struct stat *status, void *arg)
{
    struct copy *copy = arg;
    struct cached_file state = {0};

    act_on_path(copy->client, path, FILE_QUERY, &state);
    copy->total += state.known ? state.size : (uint64_t)status->st_size;
    return EXIT_SUCCESS;
}

/* As with cp, the copy goes into `destination` if that is a folder, and otherwise gets that name. */
static int choose_target(const char *source, const char *destination, char *target)
{
    char from[PATH_MAX];
    char to[PATH_MAX];
    struct stat status;

    if (!realpath(source, from) || stat(from, &status) != 0)
        return -errno;
    bool is_folder = S_ISDIR(status.st_mode);
    bool is_output = strcmp(destination, "-") == 0;
    if (is_folder && is_output)
        return explain(-EISDIR, "a folder cannot go to standard output.");

    bool into = !is_output && stat(destination, &status) == 0 && S_ISDIR(status.st_mode);
    const char *name = is_folder ? basename(from) : basename(source);
    if (snprintf(target, PATH_MAX, "%s%s%s", destination, into ? "/" : "", into ? name : "") >= PATH_MAX)
        return -ENAMETOOLONG;
    if (!is_folder)
        return 0;

    bool made = mkdir(target, 0777) == 0;
    if ((!made && errno != EEXIST) || !realpath(target, to))
        return explain(-errno, "cannot create %s: %s", target, strerror(errno));
    if (!path_is_within(to, from))
        return 0;
    if (made)
        rmdir(target);
    return explain(-EINVAL, "the copy would be inside the folder itself.");
}

static int run_get(struct invocation *invocation)
{
    struct copy copy = {.settings = &invocation->settings,
                        .source = invocation->arguments[0],
                        .progress = progress_begin("Copying")};

    int error = connect_to_instance(copy.settings, &copy.client);
    if (error)
        return fail(error);
    error = deferred_prepare(copy.client, copy.source, NAME_USE_ALL, NULL)
                ?: choose_target(copy.source, invocation->arguments[1], copy.target);
    if (!error && copy.progress.visible)
        walk_files(copy.source, count_file, &copy);
    int status = error ? fail_on("copy", copy.source, error) : walk_files(copy.source, copy_file, &copy);
    progress_end(&copy.progress);
    client_disconnect(copy.client);
    return status;
}

const struct command get_command = {
    .name = "get",
    .usage = "PATH DEST",
    .summary = "Copy a file, or the files of a folder, out of the cache",
    .details =
        "Reads through the cache, and flushes nothing. DEST is a new name, a folder to copy into, or - for "
        "standard output. A copy gets its name only once it is whole and synced. Holes stay holes.",
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run_get,
};
