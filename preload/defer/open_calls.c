/* These calls open files and folders. A file in a deferred folder whose open is left to the disk is captured,
 * as if UNIVISTOR_POSIX named it. */
#include "preload/interpose.h"

#include "preload/defer/detour.h"
#include "preload/defer/stand_in.h"
#include "protocol/wire.h"

#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH_ONLY_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define TEMPLATE "XXXXXX"
#define TEMPORARY_TRIES 1000

int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int folder, const char *path, int flags);
int __openat64_2(int folder, const char *path, int flags);

/* A draft begins with a writer, so an open for reading that creates or truncates is left to the disk. */
static struct name_request request_for(int flags, mode_t permissions, bool may_draft, enum file_kind kind)
{
    flags = flags & O_PATH ? flags & PATH_ONLY_FLAGS : flags;
    const bool is_odd = (flags & O_ACCMODE) == O_ACCMODE ||
                        ((flags & O_ACCMODE) == O_RDONLY && flags & (O_CREAT | O_TRUNC)) ||
                        (flags & O_CREAT && flags & O_DIRECTORY);

    return ASKING(.verb = NAME_OPEN, .flags = (uint32_t)flags, .permissions = permissions,
                  .kind = (uint8_t)kind, .may_draft = may_draft && !is_odd,
                  .follows = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL));
}

/* A workflow's consumer waits for a file that is not there yet. */
static int begin_open(struct detour *detour, int folder, const char *path, int flags, mode_t permissions,
                      bool may_draft)
{
    prepare_reopening(path);
    int way = detour_begin(detour, folder, path, request_for(flags, permissions, may_draft, KIND_POSIX));

    if (way == -ENOENT && capture->settings()->workflow)
        way = TO_DISK;
    if (way == TO_DISK && detour->is_deferred)
        capture->capture_all(true);
    return way;
}

static void end_open(struct detour *detour)
{
    if (detour->is_deferred)
        capture->capture_all(false);
    detour_end(detour, false);
}

static int open_served(struct detour *detour, int flags)
{
    struct client *client = detour->borrowed.client;
    struct client_file *file;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const int fd = !detour->reply.handle ? stand_in_make(detour->reply.status.id, detour->route.path, flags & O_CLOEXEC)
                                         : client_adopt_draft(client, &detour->request, &detour->reply, &file)
                                               ?: capture->install(client, file, flags);
    pthread_setcancelstate(cancel_state, NULL);
    errno = detour->saved_errno;
    return fd < 0 ? fail_with(fd) : fd;
}

#define OPENING(folder, flags, permissions, call)                                                            \
    struct detour detour;                                                                                    \
    const int way = begin_open(&detour, folder, path, flags, permissions, true);                             \
    path = detour.path;                                                                                      \
    const int fd = way == TO_DISK ? (call) : way == SERVED ? open_served(&detour, flags) : fail_with(way);   \
    end_open(&detour);                                                                                       \
    return fd

static FILE *stream_served(struct detour *detour, int flags)
{
    const int fd = open_served(detour, flags);

    return fd < 0 ? NULL : capture->stream_for_new(fd, flags);
}

static FILE *open_stream(const char *path, const char *mode, __typeof__(&fopen) plain_open)
{
    const int flags = capture ? capture->stream_flags(mode) : -1;
    struct detour detour;

    if (flags < 0)
        return plain_open(path, mode);
    const int way = begin_open(&detour, AT_FDCWD, path, flags, DEFFILEMODE, !strchr(mode, ','));
    FILE *stream = way == TO_DISK  ? plain_open(detour.path, mode)
                   : way == SERVED ? stream_served(&detour, flags)
                                   : NULL;
    if (way < 0)
        fail_with(way);
    end_open(&detour);
    return stream;
}

/* A `freopen` that fails must still close the stream's old file, so a refused one reopens an empty path. */
static FILE *reopen_stream(const char *path, const char *mode, FILE *stream,
                           __typeof__(&freopen) plain_reopen)
{
    const int flags = capture && path ? capture->stream_flags(mode) : -1;
    struct detour detour;

    if (flags < 0)
        return plain_reopen(path, mode, stream);
    const int way = begin_open(&detour, AT_FDCWD, path, flags, DEFFILEMODE, false);
    stream = plain_reopen(way == TO_DISK ? detour.path : "", mode, stream);
    if (way < 0)
        fail_with(way);
    end_open(&detour);
    return stream;
}

/* The child's open is made later and inside libc, so the name is prepared on the disk now. An error here is
 * ignored, and left for the child's open to meet. */
EXPORTED int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int fd, const char *path,
                                              int flags, mode_t permissions)
{
    struct detour detour;

    begin_open(&detour, AT_FDCWD, path, flags, permissions, false);
    const int error = NEXT(posix_spawn_file_actions_addopen)(actions, fd, detour.path, flags, permissions);
    end_open(&detour);
    return error;
}

/* libc would create a temporary file without calling our `open`, so this does its work. If `flags` is
 * O_DIRECTORY, it makes a folder. */
static int make_temporary(char *path, int suffix_length, int flags)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    const size_t count = strlen(TEMPLATE);
    unsigned char drawn[sizeof TEMPLATE];
    int result = fail_with(-EEXIST);

    if (suffix_length < 0 || strlen(path) < count + (size_t)suffix_length)
        return fail_with(-EINVAL);
    char *varying = path + strlen(path) - suffix_length - count;
    if (strncmp(varying, TEMPLATE, count) != 0)
        return fail_with(-EINVAL);
    for (int tries = 0; result < 0 && errno == EEXIST && tries < TEMPORARY_TRIES; tries++) {
        if (getrandom(drawn, count, 0) < 0)
            return -1;
        for (size_t i = 0; i < count; i++)
            varying[i] = letters[drawn[i] % strlen(letters)];
        result = flags == O_DIRECTORY
                     ? mkdir(path, S_IRWXU)
                     : open(path, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    }
    return result;
}

#define TEMPORARY(suffix_length, flags, call)                                                                \
    return path_is_deferred(AT_FDCWD, path) ? make_temporary(path, suffix_length, flags) : (call)

EXPORTED char *mkdtemp(char *path)
{
    if (!path_is_deferred(AT_FDCWD, path))
        return NEXT(mkdtemp)(path);
    return make_temporary(path, 0, O_DIRECTORY) == 0 ? path : NULL;
}

#define DEFINE_OPEN_CALLS(bits)                                                                              \
    EXPORTED int open##bits(const char *path, int flags, ...)                                                \
    {                                                                                                        \
        mode_t permissions = ARGUMENT_AFTER(flags, mode_t);                                                  \
        OPENING(AT_FDCWD, flags, permissions, NEXT(open##bits)(path, flags, permissions));                   \
    }                                                                                                        \
    EXPORTED int __open##bits##_2(const char *path, int flags)                                               \
    {                                                                                                        \
        OPENING(AT_FDCWD, flags, 0, NEXT(__open##bits##_2)(path, flags));                                    \
    }                                                                                                        \
    EXPORTED int openat##bits(int folder, const char *path, int flags, ...)                                  \
    {                                                                                                        \
        mode_t permissions = ARGUMENT_AFTER(flags, mode_t);                                                  \
        OPENING(folder, flags, permissions, NEXT(openat##bits)(folder, path, flags, permissions));           \
    }                                                                                                        \
    EXPORTED int __openat##bits##_2(int folder, const char *path, int flags)                                 \
    {                                                                                                        \
        OPENING(folder, flags, 0, NEXT(__openat##bits##_2)(folder, path, flags));                            \
    }                                                                                                        \
    EXPORTED int creat##bits(const char *path, mode_t permissions)                                           \
    {                                                                                                        \
        OPENING(AT_FDCWD, O_WRONLY | O_CREAT | O_TRUNC, permissions, NEXT(creat##bits)(path, permissions));  \
    }                                                                                                        \
    EXPORTED FILE *fopen##bits(const char *path, const char *mode)                                           \
    {                                                                                                        \
        return open_stream(path, mode, NEXT(fopen##bits));                                                   \
    }                                                                                                        \
    EXPORTED FILE *freopen##bits(const char *path, const char *mode, FILE *stream)                           \
    {                                                                                                        \
        return reopen_stream(path, mode, stream, NEXT(freopen##bits));                                       \
    }                                                                                                        \
    EXPORTED int mkstemp##bits(char *path)                                                                   \
    {                                                                                                        \
        TEMPORARY(0, 0, NEXT(mkstemp##bits)(path));                                                          \
    }                                                                                                        \
    EXPORTED int mkostemp##bits(char *path, int flags)                                                       \
    {                                                                                                        \
        TEMPORARY(0, flags, NEXT(mkostemp##bits)(path, flags));                                              \
    }                                                                                                        \
    EXPORTED int mkstemps##bits(char *path, int suffix_length)                                               \
    {                                                                                                        \
        TEMPORARY(suffix_length, 0, NEXT(mkstemps##bits)(path, suffix_length));                              \
    }                                                                                                        \
    EXPORTED int mkostemps##bits(char *path, int suffix_length, int flags)                                   \
    {                                                                                                        \
        TEMPORARY(suffix_length, flags, NEXT(mkostemps##bits)(path, suffix_length, flags));                  \
    }

DEFINE_OPEN_CALLS()
DEFINE_OPEN_CALLS(64)

static int open_for_front(const struct open_request *request, struct client_file **file, uint64_t *pin)
{
    const int flags = (!(request->flags & OPEN_WRITE) ? O_RDONLY
                       : request->flags & OPEN_READ   ? O_RDWR
                                                      : O_WRONLY) |
                      (request->flags & OPEN_CREATE ? O_CREAT : 0) |
                      (request->flags & OPEN_EXCLUSIVE ? O_EXCL : 0);
    const bool may_draft = request->alone && settings_allow_drafts(request->settings) &&
                           !request->stripes.count && !request->stripes.size &&
                           request->stripes.first_ost < 0;
    struct name_request asking = request_for(flags, request->permissions, may_draft, KIND_MPI_IO);
    struct detour detour;

    asking.terms.flush = (uint8_t)request->settings->flush;
    int way = detour_begin(&detour, AT_FDCWD, request->path, asking);
    if (way == SERVED)
        way = detour.reply.handle
                  ? client_adopt_draft(detour.borrowed.client, &detour.request, &detour.reply, file)
                  : -EISDIR;
    *pin = detour.borrowed.is_shared ? detour.reply.pin : 0;
    detour.reply.pin = 0;
    detour_end(&detour, false);
    return way < 0 ? way : 0;
}

static bool has_path(const char *path)
{
    return path_is_deferred(AT_FDCWD, path);
}

const struct deferred_calls *univistor_deferred_calls(unsigned wire_version)
{
    static const struct deferred_calls calls = {has_path, open_for_front};

    return capture && wire_version == WIRE_VERSION ? &calls : NULL;
}
