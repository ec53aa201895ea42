/* These calls change permissions, owners, extended attributes and times. A draft keeps its own permissions
 * and times; for any other change it is made real. */
#include "preload/interpose.h"

#include "common/file_time.h"
#include "preload/capture/service.h"
#include "preload/defer/detour.h"
#include "preload/defer/stand_in.h"

#include <sys/stat.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

#define SETTING_MODE(is_followed)                                                                            \
    ASKING(.verb = NAME_SET_MODE, .permissions = permissions & ALLPERMS, .follows = (is_followed))

static long act_on_draft(int fd, struct draft_terms terms)
{
    return capture ? capture->draft_call(fd, terms, &(struct draft_status){0}) : PASSED;
}

/* The body of a call on a descriptor that may be a draft's, or a folder's. */
#define ON_DESCRIPTOR(served, name_verb, call)                                                               \
    const long result = (served);                                                                            \
    const int error = result == PASSED ? prepare_descriptor(fd, name_verb) : 0;                              \
    return result != PASSED ? (int)result : error ? fail_with(error) : (call)

EXPORTED int chmod(const char *path, mode_t permissions)
{
    DETOUR(AT_FDCWD, path, SETTING_MODE(true), 0, NEXT(chmod)(path, permissions));
}

EXPORTED int lchmod(const char *path, mode_t permissions)
{
    DETOUR(AT_FDCWD, path, SETTING_MODE(false), 0, NEXT(lchmod)(path, permissions));
}

EXPORTED int fchmodat(int folder, const char *path, mode_t permissions, int flags)
{
    DETOUR(folder, path, SETTING_MODE(!(flags & AT_SYMLINK_NOFOLLOW)), 0,
           NEXT(fchmodat)(folder, path, permissions, flags));
}

EXPORTED int fchmod(int fd, mode_t permissions)
{
    ON_DESCRIPTOR(is_stand_in(fd) ? fchmodat(fd, ".", permissions, 0)
                                  : act_on_draft(fd, (struct draft_terms){DRAFT_SET_MODE,
                                                                          .flags = permissions & ALLPERMS}),
                  NAME_CHANGE, NEXT(fchmod)(fd, permissions));
}

/* Returns whether this is a draft that has this owner already. `tar` and `cp -p` set the owner of every file,
 * even where that changes nothing. */
static bool has_owner(int folder, const char *path, int flags, uid_t user, gid_t group)
{
    const int saved = errno;
    struct stat status;
    const bool is_so =
        (*path ? path_is_deferred(folder, path)
               : capture && (capture->is_captured(folder) || is_stand_in(folder))) &&
        fstatat(folder, path, &status, flags) == 0 && status.st_ino == draft_inode(status.st_ino) &&
        (user == (uid_t)-1 || user == status.st_uid) && (group == (gid_t)-1 || group == status.st_gid);

    errno = saved;
    return is_so;
}

#define CHANGING_OWNER(folder, flags, call)                                                                  \
    if (has_owner(folder, path, flags, user, group))                                                         \
        return 0;                                                                                            \
    PREPARED(folder, path, NAME_CHANGE, !((flags)&AT_SYMLINK_NOFOLLOW), call)

EXPORTED int chown(const char *path, uid_t user, gid_t group)
{
    CHANGING_OWNER(AT_FDCWD, 0, NEXT(chown)(path, user, group));
}

EXPORTED int lchown(const char *path, uid_t user, gid_t group)
{
    CHANGING_OWNER(AT_FDCWD, AT_SYMLINK_NOFOLLOW, NEXT(lchown)(path, user, group));
}

EXPORTED int fchownat(int folder, const char *path, uid_t user, gid_t group, int flags)
{
    CHANGING_OWNER(folder, flags, NEXT(fchownat)(folder, path, user, group, flags));
}

EXPORTED int fchown(int fd, uid_t user, gid_t group)
{
    ON_DESCRIPTOR(has_owner(fd, "", AT_EMPTY_PATH, user, group) ? 0 : PASSED, NAME_CHANGE,
                  NEXT(fchown)(fd, user, group));
}

/* These may change an ACL. */
#define CHANGING(name, is_followed, parameters, arguments)                                                   \
    EXPORTED int name parameters                                                                             \
    {                                                                                                        \
        PREPARED(AT_FDCWD, path, NAME_CHANGE, is_followed, NEXT(name) arguments);                            \
    }

CHANGING(setxattr, true, (const char *path, const char *name, const void *value, size_t size, int flags),
         (path, name, value, size, flags))
CHANGING(lsetxattr, false, (const char *path, const char *name, const void *value, size_t size, int flags),
         (path, name, value, size, flags))
CHANGING(removexattr, true, (const char *path, const char *name), (path, name))
CHANGING(lremovexattr, false, (const char *path, const char *name), (path, name))

EXPORTED int fsetxattr(int fd, const char *name, const void *value, size_t size, int flags)
{
    ON_DESCRIPTOR(PASSED, NAME_CHANGE, NEXT(fsetxattr)(fd, name, value, size, flags));
}

EXPORTED int fremovexattr(int fd, const char *name)
{
    ON_DESCRIPTOR(PASSED, NAME_CHANGE, NEXT(fremovexattr)(fd, name));
}

/* What the kernel might refuse, or a draft cannot hold, is left to the disk. */
static struct name_request setting_times(const struct timespec *times, bool follows)
{
    int64_t both[2];

    for (int i = 0; i < 2; i++) {
        const struct timespec time = times ? times[i] : (struct timespec){.tv_nsec = UTIME_NOW};

        if (time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT)
            both[i] = time.tv_nsec == UTIME_NOW ? file_clock_ns() : TIME_UNCHANGED;
        else if (time.tv_nsec >= 0 && time.tv_nsec < NANOSECONDS && time.tv_sec >= 0 &&
                 time.tv_sec <= INT32_MAX)
            both[i] = time_to_ns(time);
        else
            return ASKING(.verb = NAME_USE, .follows = follows);
    }
    return ASKING(.verb = NAME_SET_TIMES, .atime_ns = both[0], .mtime_ns = both[1], .follows = follows);
}

static long set_times_of_draft(int fd, const struct timespec *times)
{
    const struct name_terms terms = setting_times(times, false).terms;

    return terms.verb != NAME_SET_TIMES
               ? PASSED
               : act_on_draft(fd, (struct draft_terms){DRAFT_SET_TIMES, .atime_ns = terms.atime_ns,
                                                       .mtime_ns = terms.mtime_ns});
}

EXPORTED int utimensat(int folder, const char *path, const struct timespec times[2], int flags)
{
    DETOUR(folder, path, setting_times(times, !(flags & AT_SYMLINK_NOFOLLOW)), 0,
           NEXT(utimensat)(folder, path, times, flags));
}

EXPORTED int utimes(const char *path, const struct timeval times[2])
{
    DETOUR(AT_FDCWD, path, setting_times(TIMES_WIDENED(times), true), 0, NEXT(utimes)(path, times));
}

EXPORTED int lutimes(const char *path, const struct timeval times[2])
{
    DETOUR(AT_FDCWD, path, setting_times(TIMES_WIDENED(times), false), 0, NEXT(lutimes)(path, times));
}

EXPORTED int futimesat(int folder, const char *path, const struct timeval times[2])
{
    DETOUR(folder, path, setting_times(TIMES_WIDENED(times), true), 0, NEXT(futimesat)(folder, path, times));
}

EXPORTED int utime(const char *path, const struct utimbuf *given)
{
    const struct timespec times[2] = {{.tv_sec = given ? given->actime : 0},
                                      {.tv_sec = given ? given->modtime : 0}};

    DETOUR(AT_FDCWD, path, setting_times(given ? times : NULL, true), 0, NEXT(utime)(path, given));
}

EXPORTED int futimens(int fd, const struct timespec times[2])
{
    ON_DESCRIPTOR(set_times_of_draft(fd, times), NAME_USE_ALL, NEXT(futimens)(fd, times));
}

EXPORTED int futimes(int fd, const struct timeval times[2])
{
    ON_DESCRIPTOR(set_times_of_draft(fd, TIMES_WIDENED(times)), NAME_USE_ALL, NEXT(futimes)(fd, times));
}
