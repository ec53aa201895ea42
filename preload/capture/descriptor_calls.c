/* These calls copy descriptors, get and set their flags, and take locks. */
#include "preload/interpose.h"

#include "common/file_system.h"
#include "common/log.h"
#include "preload/capture/service.h"
#include "preload/machine.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Needs the table's lock. Returns the description that `copy` had. */
static struct description *enter_copy(int fd, int copy)
{
    struct description *description = table_peek(fd);

    if (copy < 0 || copy >= TABLE_SIZE)
        return NULL;
    if (description)
        description->references++;
    return table_replace(copy, description);
}

static bool is_served(int fd)
{
    const struct description *description = table_peek(fd);

    return description && !description->is_demoted;
}

/* `command` is F_DUPFD or F_DUPFD_CLOEXEC. */
static int copy_to_lowest(int fd, int command, int least)
{
    struct table_lock lock;

    table_lock(&lock);
    int copy = NEXT(fcntl)(fd, command, least);
    if (copy >= 0 && !table_takes(copy) && is_served(fd)) {
        NEXT(close)(copy);
        table_unlock(&lock);
        if (!demote(fd, "a redirection"))
            return -1;
        table_lock(&lock);
        copy = NEXT(fcntl)(fd, command, least);
    }
    struct description *stale = enter_copy(fd, copy);
    table_unlock(&lock);
    description_drop(stale);
    return copy;
}

/* A target that is open already may belong to one of libc's streams, whose calls we would not see. The file
 * is then demoted first. */
static int copy_onto(int fd, int target, int flags)
{
    struct table_lock lock;
    const int saved = errno;

    if (table_is_hidden(target)) {
        log_warning("%s cannot have descriptor %d, which the cache is using. Run it without UNIVISTOR_POSIX.",
                    program_invocation_short_name, target);
        return fail_with(-EBUSY);
    }
    if (target >= 0 && !is_served(target) &&
        (!table_takes(target) || (target > STDERR_FILENO && NEXT(fcntl)(target, F_GETFD) >= 0)) &&
        !demote(fd, "a redirection"))
        return -1;
    errno = saved;
    table_lock(&lock);
    const int copy = NEXT(dup3)(fd, target, flags);
    struct description *replaced = enter_copy(fd, copy);
    table_unlock(&lock);
    description_drop(replaced);
    return copy;
}

static bool concerns_table(int fd, int target)
{
    return fd != target && (table_peek(fd) || table_peek(target) || table_is_hidden(target)) &&
           table_is_surely_ours();
}

EXPORTED int dup(int fd)
{
    return concerns_table(fd, -1) ? copy_to_lowest(fd, F_DUPFD, 0) : NEXT(dup)(fd);
}

EXPORTED int dup2(int fd, int target)
{
    return concerns_table(fd, target) ? copy_onto(fd, target, 0) : NEXT(dup2)(fd, target);
}

EXPORTED int dup3(int fd, int target, int flags)
{
    return concerns_table(fd, target) ? copy_onto(fd, target, flags) : NEXT(dup3)(fd, target, flags);
}

/* Returns the real descriptor. A range may be counted from the position, and whoever gets the lock next must
 * see what was written under it. */
static int prepare_lock(struct description *description, int fd)
{
    struct table_lock lock;

    description_note_locks(description);
    const int real = description->is_demoted ? fd : description_real(description);
    if (real < 0 || description->is_demoted)
        return real;
    table_lock(&lock);
    if (!description->is_demoted)
        NEXT(lseek)(real, (off_t)description->position, SEEK_SET);
    table_unlock(&lock);
    if (client_is_live(description->client) && !client_is_interrupted(description->client))
        client_publish(description->file, &(uint64_t){0});
    return real;
}

static void drop_after_lock(void *description)
{
    description_drop(description);
}

/* Locks are the kernel's, on a real descriptor, so they bind outsiders too. The wait for one can be
 * interrupted or cancelled. */
#define LOCKING(name, ...)                                                                                   \
    struct description *const volatile description = description_take(fd);                                   \
    int result;                                                                                              \
    if (!description)                                                                                        \
        return NEXT(name)(fd, __VA_ARGS__);                                                                  \
    pthread_cleanup_push(drop_after_lock, description);                                                      \
    const int real = prepare_lock(description, fd);                                                          \
    result = real < 0 ? fail_with(real) : NEXT(name)(real, __VA_ARGS__);                                     \
    pthread_cleanup_pop(1);                                                                                  \
    return result

EXPORTED int flock(int fd, int operation)
{
    LOCKING(flock, operation);
}

EXPORTED int lockf(int fd, int command, off_t length)
{
    LOCKING(lockf, command, length);
}

EXPORTED int lockf64(int fd, int command, off64_t length)
{
    LOCKING(lockf64, command, length);
}

/* A range that is counted from the end demotes the file, since the size on disk may not be the file's. */
static int lock_range(int fd, int command, struct flock *range)
{
    if (range && range->l_whence == SEEK_END && !demote(fd, "a lock"))
        return -1;
    LOCKING(fcntl, command, range);
}

/* The kernel adds a flag of its own, O_LARGEFILE, for which libc has no name. */
static long get_flags(const struct description *description)
{
    const int kernels = client_is_draft(description->file)
                            ? KERNELS_LARGE_FILE
                            : NEXT(fcntl)(client_descriptor(description->file), F_GETFL);

    return description->flags | (kernels & ~(O_ACCMODE | CHANGEABLE_FLAGS));
}

static long set_flags(struct description *description, int flags, int which)
{
    struct table_lock lock;

    table_lock(&lock);
    const bool is_demoted = description->is_demoted;
    description->flags = (description->flags & ~which) | (flags & which);
    table_unlock(&lock);
    return is_demoted ? -ERR_DEMOTED : 0;
}

static long control(int fd, int command, void *argument)
{
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return copy_to_lowest(fd, command, (int)(intptr_t)argument);
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return lock_range(fd, command, argument);
    case F_GETFD:
    case F_SETFD:
        return PASSED;
    default:
        SERVE(fd, command == F_GETFL   ? get_flags(description)
                  : command == F_SETFL ? set_flags(description, (int)(intptr_t)argument, CHANGEABLE_FLAGS)
                                       : -ERR_DEMOTED);
        return PASSED;
    }
}

#define DEFINE_FCNTL(bits)                                                                                   \
    EXPORTED int fcntl##bits(int fd, int command, ...)                                                       \
    {                                                                                                        \
        void *argument = ARGUMENT_AFTER(command, void *);                                                    \
        const long result = concerns_table(fd, -1) ? control(fd, command, argument) : PASSED;                \
        return result == PASSED ? NEXT(fcntl##bits)(fd, command, argument) : (int)result;                    \
    }

DEFINE_FCNTL()
DEFINE_FCNTL(64)

static long count_unread(struct description *description, int *count)
{
    uint64_t size;
    const int error = client_size(description->file, &size);

    if (!error)
        *count = (int)(size - description->position);
    return error;
}

/* `cp` tries to clone a file before it copies it. */
static bool cannot_clone(int real)
{
    const struct traits traits = traits_of(real);
    struct statfs system;

    return traits.is_lustre || traits.coherence == TIMED ||
           (fstatfs(real, &system) == 0 &&
            (system.f_type == EXT4_SUPER_MAGIC || system.f_type == TMPFS_MAGIC));
}

/* Languages ask each new file whether it is a terminal, and C++ streams how much is left to read. */
static long serve_request(struct description *description, int fd, unsigned long request, void *argument)
{
    if (request == FIOCLEX || request == FIONCLEX)
        return result_of(NEXT(fcntl)(fd, F_SETFD, request == FIOCLEX ? FD_CLOEXEC : 0));
    if (request == FICLONE &&
        (client_is_draft(description->file) || cannot_clone(client_descriptor(description->file))))
        return -EOPNOTSUPP;
    if (request == FIONREAD && argument)
        return count_unread(description, argument);
    if (request == FIONBIO && argument)
        return set_flags(description, *(int *)argument ? O_NONBLOCK : 0, O_NONBLOCK);
    return request == TCGETS || request == TIOCGWINSZ ? -ENOTTY : -ERR_DEMOTED;
}

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
    void *argument = ARGUMENT_AFTER(request, void *);
    const unsigned code = (unsigned)request;

    SERVE(fd, serve_request(description, fd, code, argument));
    if (code == FICLONE && descriptor_is_draft((int)(intptr_t)argument))
        return fail_with(-EXDEV);
    if ((code == FICLONE && !demote((int)(intptr_t)argument, __func__)) ||
        (code == FICLONERANGE && argument &&
         !demote((int)((struct file_clone_range *)argument)->src_fd, __func__)))
        return -1;
    return NEXT(ioctl)(fd, request, argument);
}
