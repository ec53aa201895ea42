/* These calls concern the file behind a descriptor: its size, its attributes, and its way to the disk. */
#include "preload/interpose.h"

#include "preload/capture/file_calls.h"

#include "common/direct_calls.h"
#include "common/file_time.h"

#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#define HASH_FACTOR 0x9e3779b97f4a7c15

/* A flush changes `ctime`, and `tar` would then say that the file had changed as it read it. So that time
 * stands still for as long as all else does. */
static int64_t steady_ctime(struct description *description, const struct cached_file *state)
{
    struct stat disk;
    uint64_t hash = 1;

    if (direct_fstat(client_descriptor(description->file), &disk) != 0)
        return 0;
    const uint64_t facts[] = {state->marked ? state->size : (uint64_t)disk.st_size,
                              (uint64_t)(state->has_time ? state->mtime_ns : time_to_ns(disk.st_mtim)),
                              disk.st_mode,
                              disk.st_nlink,
                              disk.st_uid,
                              disk.st_gid};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        hash = (hash ^ facts[i]) * HASH_FACTOR | 1;
    if (atomic_exchange(&description->status_hash, hash) != hash)
        description->ctime_ns = time_to_ns(disk.st_ctim);
    return description->ctime_ns;
}

static int find_status(struct description *description, struct cached_file *state, int64_t *ctime_ns)
{
    struct client_file *file = description->file;
    const int real = description_file(description);

    if (real < 0 || client_is_demoted(file))
        return real < 0 ? real : -ERR_DEMOTED;
    /* `client_size` is called only because it renews this node's view of the disk. */
    const int error = client_is_marked(file) ? client_act(description->client, real, FILE_QUERY, 0, state)
                                             : client_size(file, &(uint64_t){0});
    if (!error && (state->marked || description->status_hash))
        *ctime_ns = steady_ctime(description, state);
    return error;
}

long capture_status(int fd, const char *path, int flags, struct cached_file *state, int64_t *ctime_ns)
{
    SERVE(flags & AT_EMPTY_PATH && (!path || !*path) ? fd : -1, find_status(description, state, ctime_ns));
    return PASSED;
}

static int resize(struct description *description, int64_t length, bool grow_only)
{
    if ((uint64_t)length > description->size_limit)
        return -ERR_DEMOTED;
    description->wrote = true;
    return client_resize(description->file, (uint64_t)length, grow_only);
}

long capture_truncate(int fd, int64_t length)
{
    SERVE(fd, length < 0 || !description_writes(description) ? -EINVAL : resize(description, length, false));
    return PASSED;
}

/* No room is set aside on the disk. */
static int allocate(struct description *description, int mode, int64_t offset, int64_t length)
{
    if (mode & ~FALLOC_FL_KEEP_SIZE)
        return -ERR_DEMOTED;
    if (offset < 0 || length <= 0)
        return -EINVAL;
    if (!description_writes(description))
        return -EBADF;
    if (offset > INT64_MAX - length)
        return -EFBIG;
    return mode ? 0 : resize(description, offset + length, true);
}

static long allocate_if_captured(int fd, int64_t offset, int64_t length)
{
    SERVE(fd, allocate(description, 0, offset, length));
    return PASSED;
}

static long advise_if_captured(int fd, int64_t offset, int64_t length, int advice)
{
    SERVE(fd, client_is_draft(description->file)
                  ? 0
                  : -NEXT(posix_fadvise64)(client_descriptor(description->file), offset, length, advice));
    return PASSED;
}

/* `posix_fallocate` and `posix_fadvise` return their error, and leave errno alone. */
#define RETURNING_ERROR(served, call)                                                                        \
    const int saved = errno;                                                                                 \
    const long result = (served);                                                                            \
    const int error = result == -1 ? errno : 0;                                                              \
    errno = saved;                                                                                           \
    return result == PASSED ? (call) : error

#define DEFINE_RANGE_CALLS(bits)                                                                             \
    EXPORTED int fallocate##bits(int fd, int mode, off##bits##_t offset, off##bits##_t length)               \
    {                                                                                                        \
        SERVE(fd, allocate(description, mode, offset, length));                                              \
        return NEXT(fallocate##bits)(fd, mode, offset, length);                                              \
    }                                                                                                        \
    EXPORTED int posix_fallocate##bits(int fd, off##bits##_t offset, off##bits##_t length)                   \
    {                                                                                                        \
        RETURNING_ERROR(allocate_if_captured(fd, offset, length),                                            \
                        NEXT(posix_fallocate##bits)(fd, offset, length));                                    \
    }                                                                                                        \
    EXPORTED int posix_fadvise##bits(int fd, off##bits##_t offset, off##bits##_t length, int advice)         \
    {                                                                                                        \
        RETURNING_ERROR(advise_if_captured(fd, offset, length, advice),                                      \
                        NEXT(posix_fadvise##bits)(fd, offset, length, advice));                              \
    }

DEFINE_RANGE_CALLS()
DEFINE_RANGE_CALLS(64)

EXPORTED int fsync(int fd)
{
    SERVE_OR_CANCEL(fd, description_sync(description));
    return NEXT(fsync)(fd);
}

EXPORTED int fdatasync(int fd)
{
    SERVE_OR_CANCEL(fd, description_sync(description));
    return NEXT(fdatasync)(fd);
}

/* The flush's writes would take a set-id bit off again. */
EXPORTED int fchmod(int fd, mode_t permissions)
{
    if (permissions & (S_ISUID | S_ISGID) && !demote(fd, __func__))
        return -1;
    SERVE_BY_REAL_FILE(fd, NEXT(fchmod)(real, permissions));
    return NEXT(fchmod)(fd, permissions);
}

EXPORTED int isatty(int fd)
{
    if (!table_peek(fd))
        return NEXT(isatty)(fd);
    const int result = NEXT(isatty)(fd);
    if (!result && errno == EBADF)
        errno = ENOTTY;
    return result;
}

#define WITHOUT_PARENTHESES(...) __VA_ARGS__
#define DEFINE_BY_REAL_FILE(type, name, parameters, ...)                                                     \
    EXPORTED type name(int fd, WITHOUT_PARENTHESES parameters)                                               \
    {                                                                                                        \
        SERVE_BY_REAL_FILE(fd, NEXT(name)(real, __VA_ARGS__));                                               \
        return NEXT(name)(fd, __VA_ARGS__);                                                                  \
    }

DEFINE_BY_REAL_FILE(int, fchown, (uid_t user, gid_t group), user, group)
DEFINE_BY_REAL_FILE(ssize_t, fgetxattr, (const char *name, void *value, size_t size), name, value, size)
DEFINE_BY_REAL_FILE(int, fsetxattr, (const char *name, const void *value, size_t size, int flags), name,
                    value, size, flags)
DEFINE_BY_REAL_FILE(int, fremovexattr, (const char *name), name)
DEFINE_BY_REAL_FILE(ssize_t, readahead, (off64_t offset, size_t length), offset, length)
DEFINE_BY_REAL_FILE(int, sync_file_range, (off64_t offset, off64_t length, unsigned flags), offset, length,
                    flags)
DEFINE_BY_REAL_FILE(int, tcgetattr, (struct termios * terms), terms)
