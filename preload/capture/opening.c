#include "preload/interpose.h"

#include "preload/capture/opening.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/log.h"
#include "common/paths.h"
#include "preload/capture/description.h"
#include "preload/capture/other_users.h"
#include "preload/capture/process.h"
#include "preload/settings.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_FLAGS (O_ACCMODE | CHANGEABLE_FLAGS | O_SYNC | O_DSYNC | O_NOFOLLOW)

/* One open. It is too large for the stack of a signal handler. */
struct opening {
    char path[PATH_MAX];      /* As the program gave it, but from the working folder. */
    char real_path[PATH_MAX]; /* Of the file, or of its folder if there is none yet. */
    int flags;
    mode_t permissions;
    bool existed;
    struct settings settings;
};

static _Thread_local bool captures_all __attribute__((tls_model("initial-exec")));

static bool is_kernels(const char *path)
{
    return path_is_within(path, "/proc") || path_is_within(path, "/sys") || path_is_within(path, "/dev") ||
           strncmp(path, "/memfd:", 7) == 0;
}

static bool names_descriptor(const char *path)
{
    return path_is_within(path, "/dev/fd") || strncmp(path, "/dev/std", 8) == 0 ||
           (path_is_within(path, "/proc") && strstr(path, "/fd/"));
}

static bool matches_by_place(int folder, const char *path)
{
    char whole[strnlen(path, PATH_MAX) + FILE_LINK_PATH_MAX + 1];

    return snprintf(whole, sizeof whole, "/proc/self/fd/%d/%s", folder, path) < PATH_MAX &&
           pattern_list_matches_file(captured_patterns, whole);
}

static bool name_matches(int folder, const char *path)
{
    if (captures_all)
        return true;
    if (folder != AT_FDCWD && *path != '/' && strchr(captured_patterns, '/'))
        return matches_by_place(folder, path);
    return pattern_list_matches_file(captured_patterns, path);
}

/* Puts the file's folder in `real_path`. Returns false unless the file could be made there, or waited for. */
static bool find_folder(struct opening *opening)
{
    path_folder(opening->path, opening->real_path);
    const int fd = direct_open(AT_FDCWD, opening->real_path, O_PATH, 0);

    /* A workflow's consumer may come before the folder, and another process may be making it. */
    if (fd == -ENOENT)
        return opening->settings.workflow || opening->flags & O_CREAT;
    if (fd < 0)
        return fd == -ESTALE;
    file_current_path(fd, opening->real_path);
    NEXT(close)(fd);
    return true;
}

/* Fills in `real_path` and `existed`. False unless there is a regular file, or could be. A name that another
 * node has deleted or replaced may be stale here, and yet the open will succeed. */
static bool find_file(struct opening *opening)
{
    struct stat status;
    const int fd = direct_open(AT_FDCWD, opening->path, O_PATH | (opening->flags & O_NOFOLLOW), 0);
    const int error = fd < 0 ? fd : direct_fstat(fd, &status);

    opening->existed = !error;
    if (!error)
        file_current_path(fd, opening->real_path);
    if (fd >= 0)
        NEXT(close)(fd);
    if (error == -ENOENT || error == -ESTALE)
        return find_folder(opening);
    return !error && S_ISREG(status.st_mode);
}

static bool is_to_be_cached(struct opening *opening, bool has_matched)
{
    const struct settings *settings = &opening->settings;

    if (!find_file(opening) ||
        (!has_matched && !(opening->existed && name_matches(AT_FDCWD, opening->real_path))))
        return false;
    return !is_kernels(opening->real_path) && !path_is_within(opening->real_path, settings->run_dir) &&
           !path_is_within(opening->real_path, settings->state_dir);
}

/* Applies `scratch` and `exclude`, from the client's settings, so that the servers' values count too. False
 * if the file is excluded. */
static bool apply_patterns(struct opening *opening, const struct client *client)
{
    struct settings *settings = &opening->settings;
    const bool workflow = settings->workflow;

    *settings = *client_settings(client);
    settings->workflow = workflow;
    if (pattern_list_matches_file(settings->scratch, opening->path)) {
        settings->flush = FLUSH_OFF;
        settings->source.flush = SOURCE_HINT;
    }
    return !pattern_list_matches_file(settings->exclude, opening->path);
}

static int open_in_cache(const struct opening *opening, struct description *description)
{
    const int flags = opening->flags;
    const bool writes = description_writes(description);
    const struct open_request request = {
        .path = opening->path,
        .flags = ((flags & O_ACCMODE) == O_WRONLY ? 0 : OPEN_READ) | (writes ? OPEN_WRITE : 0) |
                 (flags & O_CREAT ? OPEN_CREATE | (flags & O_EXCL ? OPEN_EXCLUSIVE : 0) : 0),
        .permissions = opening->permissions,
        .settings = &opening->settings,
        .stripes = {.first_ost = -1},
        .kind = KIND_POSIX,
        .stays_demoted = flags & O_APPEND, /* A shell's `>>` would demote it again at once. */
    };
    const struct claim_request terms = {.mode = writes ? CLAIM_WRITE : CLAIM_READ, .closes_at_exit = true};
    struct client_file *file;
    uint64_t size = 0;
    int error = opening->settings.workflow
                    ? client_claim_and_open(description->client, &request, terms, &file, &description->claims)
                    : client_open(description->client, &request, &file);

    if (error)
        return error;
    description->file = file;
    if (flags & O_TRUNC && !opening->existed)
        error = client_size(file, &size);
    description->wrote = flags & O_TRUNC;
    return !error && flags & O_TRUNC && (opening->existed || size > 0) ? client_resize(file, 0, false)
                                                                       : error;
}

static int install(struct description *description, bool closes_on_exec)
{
    const int fd = description_install(description, closes_on_exec);
    const bool is_demoted = client_is_demoted(description->file);
    const int error = fd >= 0 && (!table_takes(fd) || is_demoted)
                          ? description_demote(description, is_demoted ? NULL : "a redirection")
                          : 0;

    if (error)
        description_drop(descriptor_detach(fd, true));
    return error ? error : fd;
}

void capture_all_opens(bool is_set)
{
    captures_all = is_set;
}

int capture_draft(struct client *client, struct client_file *file, int flags)
{
    struct description *description = description_make(client, flags & KEPT_FLAGS);

    if (!description) {
        client_close(file);
        return -ENOMEM;
    }
    description->file = file;
    const int fd = install(description, flags & O_CLOEXEC);
    description_drop(description);
    return fd;
}

/* The failed open may have created the file. A plain open would then fail for O_EXCL, or for the permissions
 * that the file was given. */
static int reopen_created(const struct opening *opening)
{
    const int made = direct_open(AT_FDCWD, opening->path, O_PATH, 0);
    int fd = made < 0 ? made : file_reopen(made, opening->flags & KEPT_FLAGS & ~O_NOFOLLOW);

    if (fd >= 0) {
        NEXT(dup3)(fd, made, opening->flags & O_CLOEXEC);
        NEXT(close)(fd);
        capture_note_declined(made);
        return made;
    }
    if (made >= 0)
        NEXT(close)(made);
    return DECLINED;
}

static int refuse(int error)
{
    log_warning("%s", explanation(error));
    return fail_with(error);
}

/* Most errors are left for the plain open to meet again, and to report in its own way. */
static int after_failure(const struct opening *opening, int error)
{
    if (error == -ETIMEDOUT || error == -EDEADLK || (error == -EIO && opening->settings.workflow))
        return refuse(error);
    explanation(error); /* This drops the text, so that no later error is explained by it. */
    if (error == -ENOENT || error == -EEXIST || error == -EACCES)
        return fail_with(error);
    return !opening->existed && opening->flags & O_CREAT && error != -EBUSY ? reopen_created(opening)
                                                                            : DECLINED;
}

static int without_server(const struct opening *opening, int error)
{
    static atomic_bool has_warned;

    if ((opening->flags & O_ACCMODE) == O_RDONLY && !opening->settings.workflow)
        return DECLINED;
    if (!opening->settings.fallback)
        return refuse(error);
    if (!atomic_exchange(&has_warned, true))
        log_warning("%s\n           %s does plain I/O, without the cache. UNIVISTOR_FALLBACK=off makes this "
                    "an error.",
                    explanation(error), program_invocation_short_name);
    return DECLINED;
}

static int serve(struct opening *opening)
{
    const double start = seconds_now();
    const int access = opening->flags & O_ACCMODE;
    struct client *client;
    int error = process_client(&client);

    if (error)
        return without_server(opening, error);
    if (!apply_patterns(opening, client))
        return NOT_CAPTURED;
    if (access == O_ACCMODE || (access == O_RDONLY && opening->flags & O_TRUNC) ||
        client_is_interrupted(client) || !table_has_room())
        return DECLINED;
    if (opening->existed && (access != O_RDONLY || opening->settings.workflow) &&
        process_has_plain_descriptor(opening->path))
        return DECLINED;
    /* An ancestor that has the file open is as a rule waiting for this process, which therefore must not wait
     * for it. */
    if (opening->existed && opening->settings.workflow && ancestor_has_descriptor(opening->path))
        opening->settings.workflow = false;
    struct description *description = description_make(client, opening->flags & KEPT_FLAGS);
    if (!description)
        return DECLINED;
    error = open_in_cache(opening, description);
    const int fd = error ? error : install(description, opening->flags & O_CLOEXEC);
    description_drop(description);
    client_count_blocked(client, seconds_now() - start, 1);
    return fd < 0 ? after_failure(opening, fd) : fd;
}

/* It is not inlined, so that opens which do not match need little stack. */
static __attribute__((noinline)) int open_match(int folder, const char *path, int flags, mode_t permissions,
                                                bool has_matched, bool can_be_served)
{
    static atomic_bool has_warned;
    const struct settings *settings = preload_settings();
    struct opening *opening = settings ? malloc(sizeof *opening) : NULL;
    int result = NOT_CAPTURED;

    if (!settings && !atomic_exchange(&has_warned, true))
        log_warning("%s\n           %s does plain I/O, without the cache.", explanation(-EINVAL),
                    program_invocation_short_name);
    if (!opening)
        return NOT_CAPTURED;
    opening->flags = flags;
    opening->permissions = permissions;
    opening->settings = *settings;
    const int length = folder == AT_FDCWD || *path == '/'
                           ? snprintf(opening->path, PATH_MAX, "%s", path)
                           : snprintf(opening->path, PATH_MAX, "/proc/self/fd/%d/%s", folder, path);
    if (length < PATH_MAX && is_to_be_cached(opening, has_matched))
        result = can_be_served && table_is_ours() ? serve(opening) : DECLINED;
    free(opening);
    return result;
}

int capture_open(int folder, const char *path, int flags, mode_t permissions, bool can_be_served)
{
    if (!process_captures || !path || !*path || flags & (O_PATH | O_DIRECTORY))
        return NOT_CAPTURED;
    const int saved = errno;
    const bool has_matched = !names_descriptor(path) && name_matches(folder, path);
    int cancel_state;

    errno = saved;
    if (has_matched ? is_kernels(path) : !names_descriptor(path))
        return NOT_CAPTURED;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const int result = open_match(folder, path, flags, permissions, has_matched, can_be_served);
    pthread_setcancelstate(cancel_state, NULL);
    if (result != -1)
        errno = saved;
    return result;
}

void capture_note_declined(int fd)
{
    const struct client_identity tool = {.role = ROLE_TOOL, .node_size = 1};
    const int saved = errno;
    struct client *client;

    if (fd >= 0 && client_connect(preload_settings(), &tool, 0, &client) == 0) {
        client_act(client, fd, FILE_DEMOTE, 0, NULL);
        client_disconnect(client);
    }
    errno = saved;
}
