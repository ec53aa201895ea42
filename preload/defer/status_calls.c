/* These calls only look at a file or a folder, so they are answered for a draft without making it real. */
#include "preload/interpose.h"

#include "common/file_time.h"
#include "preload/capture/service.h"
#include "preload/defer/detour.h"
#include "preload/defer/inodes.h"
#include "preload/defer/stand_in.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#define BEST_TRANSFER (64 << 10) /* Each write to a draft is a message. */
#define FOLDER_BYTES 4096
#define BLOCK_BYTES 512

#define LOOKING(is_followed) ASKING(.verb = NAME_LOOK, .follows = (is_followed))

void *__real_malloc(size_t size);

static uint64_t size_of(const struct draft_status *draft)
{
    return S_ISDIR(draft->mode) ? FOLDER_BYTES : draft->size;
}

static int fill_stat(struct stat *status, const struct draft_status *draft)
{
    *status = (struct stat){.st_dev = draft->device,
                            .st_ino = draft_inode(draft->id),
                            .st_nlink = draft->links,
                            .st_mode = draft->mode,
                            .st_uid = geteuid(),
                            .st_gid = draft->group,
                            .st_size = (off_t)size_of(draft),
                            .st_blksize = BEST_TRANSFER,
                            .st_blocks = (blkcnt_t)(round_up(size_of(draft), FOLDER_BYTES) / BLOCK_BYTES),
                            .st_atim = time_from_ns(draft->atime_ns),
                            .st_mtim = time_from_ns(draft->mtime_ns),
                            .st_ctim = time_from_ns(draft->ctime_ns)};
    return 0;
}

static struct statx_timestamp narrow(struct timespec time)
{
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec};
}

static int fill_statx(struct statx *status, const struct draft_status *draft)
{
    struct stat plain;

    fill_stat(&plain, draft);
    *status = (struct statx){.stx_mask = STATX_BASIC_STATS,
                             .stx_blksize = BEST_TRANSFER,
                             .stx_nlink = draft->links,
                             .stx_uid = plain.st_uid,
                             .stx_gid = plain.st_gid,
                             .stx_mode = (uint16_t)plain.st_mode,
                             .stx_ino = plain.st_ino,
                             .stx_size = (uint64_t)plain.st_size,
                             .stx_blocks = (uint64_t)plain.st_blocks,
                             .stx_atime = narrow(plain.st_atim),
                             .stx_ctime = narrow(plain.st_ctim),
                             .stx_mtime = narrow(plain.st_mtim),
                             .stx_dev_major = major(plain.st_dev),
                             .stx_dev_minor = minor(plain.st_dev)};
    return 0;
}

static int adjust_stat(int result, struct stat *status)
{
    if (result == 0)
        status->st_ino = inode_as_met(status->st_dev, status->st_ino);
    return result;
}

static int adjust_statx(int result, struct statx *status)
{
    if (result == 0)
        status->stx_ino =
            inode_as_met(makedev(status->stx_dev_major, status->stx_dev_minor), status->stx_ino);
    return result;
}

static long look_at_file(int fd, struct draft_status *status)
{
    const long looked =
        capture ? capture->draft_call(fd, (struct draft_terms){.action = DRAFT_LOOK}, status) : PASSED;

    if (looked == 0)
        inodes_note_meeting((uint64_t)fd, status);
    if (looked == PASSED)
        inodes_follow((uint64_t)fd, NULL);
    return looked;
}

/* Returns as `draft_call` does. A stand-in whose folder is real by now is replaced. */
static long look_at_descriptor(int fd, struct draft_status *status)
{
    struct detour detour;

    if (!is_stand_in(fd))
        return look_at_file(fd, status);
    const int way = detour_begin(&detour, fd, ".", LOOKING(false));
    const int error = way == TO_DISK ? stand_in_replace(fd, detour.route.path) : way;
    *status = detour.reply.status;
    detour_end(&detour, false);
    if (error == -ENOENT) /* It has been removed. */
        *status = (struct draft_status){.mode = S_IFDIR};
    return error == -ENOENT ? 0 : error ? fail_with(error) : way == TO_DISK ? PASSED : 0;
}

#define OF_DESCRIPTOR(fd, if_served, call)                                                                   \
    struct draft_status draft;                                                                               \
    const long looked = look_at_descriptor(fd, &draft);                                                      \
    return looked == PASSED ? (call) : looked == 0 ? (if_served) : -1

/* libc declares that the path is never NULL, but the kernel takes that. */
static bool is_empty(const char *volatile path)
{
    return !path || !*path;
}

/* `kind` is `stat` or `statx`. */
#define STATUS_OF(fd, kind, call)                                                                            \
    OF_DESCRIPTOR(fd, fill_##kind((void *)status, &draft), adjust_##kind(call, (void *)status))

#define OF_PATH(folder, flags, kind, call)                                                                   \
    if ((flags)&AT_EMPTY_PATH && is_empty(path)) {                                                           \
        STATUS_OF(folder, kind, call);                                                                       \
    }                                                                                                        \
    DETOUR(folder, path, LOOKING(!((flags)&AT_SYMLINK_NOFOLLOW)),                                            \
           fill_##kind((void *)status, &detour.reply.status), adjust_##kind(call, (void *)status))

_Static_assert(sizeof(struct stat) == sizeof(struct stat64), "a 64-bit system has one kind of status");

#define DEFINE_STAT_CALLS(bits)                                                                              \
    EXPORTED int stat##bits(const char *path, struct stat##bits *status)                                     \
    {                                                                                                        \
        OF_PATH(AT_FDCWD, 0, stat, NEXT(stat##bits)(path, status));                                          \
    }                                                                                                        \
    EXPORTED int lstat##bits(const char *path, struct stat##bits *status)                                    \
    {                                                                                                        \
        OF_PATH(AT_FDCWD, AT_SYMLINK_NOFOLLOW, stat, NEXT(lstat##bits)(path, status));                       \
    }                                                                                                        \
    EXPORTED int fstatat##bits(int folder, const char *path, struct stat##bits *status, int flags)           \
    {                                                                                                        \
        OF_PATH(folder, flags, stat, NEXT(fstatat##bits)(folder, path, status, flags));                      \
    }                                                                                                        \
    EXPORTED int fstat##bits(int fd, struct stat##bits *status)                                              \
    {                                                                                                        \
        STATUS_OF(fd, stat, NEXT(fstat##bits)(fd, status));                                                  \
    }

/* Programs that were built before glibc 2.33 call these forms. The guard, which is the next library, defines
 * them whatever the release of glibc. */
#define DEFINE_VERSIONED_STAT_CALLS(bits)                                                                    \
    int __xstat##bits(int version, const char *path, struct stat##bits *status);                             \
    int __lxstat##bits(int version, const char *path, struct stat##bits *status);                            \
    int __fxstatat##bits(int version, int folder, const char *path, struct stat##bits *status, int flags);   \
    int __fxstat##bits(int version, int fd, struct stat##bits *status);                                      \
    EXPORTED int __xstat##bits(int version, const char *path, struct stat##bits *status)                     \
    {                                                                                                        \
        OF_PATH(AT_FDCWD, 0, stat, NEXT(__xstat##bits)(version, path, status));                              \
    }                                                                                                        \
    EXPORTED int __lxstat##bits(int version, const char *path, struct stat##bits *status)                    \
    {                                                                                                        \
        OF_PATH(AT_FDCWD, AT_SYMLINK_NOFOLLOW, stat, NEXT(__lxstat##bits)(version, path, status));           \
    }                                                                                                        \
    EXPORTED int __fxstatat##bits(int version, int folder, const char *path, struct stat##bits *status,      \
                                  int flags)                                                                 \
    {                                                                                                        \
        OF_PATH(folder, flags, stat, NEXT(__fxstatat##bits)(version, folder, path, status, flags));          \
    }                                                                                                        \
    EXPORTED int __fxstat##bits(int version, int fd, struct stat##bits *status)                              \
    {                                                                                                        \
        STATUS_OF(fd, stat, NEXT(__fxstat##bits)(version, fd, status));                                      \
    }

#if __GLIBC_PREREQ(2, 33)
DEFINE_STAT_CALLS()
DEFINE_STAT_CALLS(64)
#endif
DEFINE_VERSIONED_STAT_CALLS()
DEFINE_VERSIONED_STAT_CALLS(64)

EXPORTED int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status)
{
    OF_PATH(folder, flags, statx, NEXT(statx)(folder, path, flags, mask, status));
}

/* A draft is always the user's own. */
static int check_access(const struct draft_status *draft, int wanted)
{
    const unsigned allowed = !process_is_privileged() ? draft->mode >> 6
                             : S_ISDIR(draft->mode) || draft->mode & (S_IXUSR | S_IXGRP | S_IXOTH)
                                 ? R_OK | W_OK | X_OK
                                 : R_OK | W_OK;

    return wanted & ~(R_OK | W_OK | X_OK) ? fail_with(-EINVAL)
           : (unsigned)wanted & ~allowed  ? fail_with(-EACCES)
                                          : 0;
}

#define ACCESSING(name)                                                                                      \
    EXPORTED int name(const char *path, int wanted)                                                          \
    {                                                                                                        \
        DETOUR(AT_FDCWD, path, LOOKING(true), check_access(&detour.reply.status, wanted),                    \
               NEXT(name)(path, wanted));                                                                    \
    }

ACCESSING(access)
ACCESSING(eaccess)
ACCESSING(euidaccess)

EXPORTED int faccessat(int folder, const char *path, int wanted, int flags)
{
    DETOUR(folder, path, LOOKING(!(flags & AT_SYMLINK_NOFOLLOW)), check_access(&detour.reply.status, wanted),
           NEXT(faccessat)(folder, path, wanted, flags));
}

/* This defines a call that has the same answer for every draft. */
#define ANSWERING(name, folder, is_followed, answer, parameters, arguments)                                  \
    ssize_t name parameters;                                                                                 \
    EXPORTED ssize_t name parameters                                                                         \
    {                                                                                                        \
        DETOUR_OF(ssize_t, -1, folder, path, LOOKING(is_followed), answer, NEXT(name) arguments, false);     \
    }

ANSWERING(readlink, AT_FDCWD, false, fail_with(-EINVAL), (const char *path, char *into, size_t room),
          (path, into, room))
ANSWERING(readlinkat, folder, false, fail_with(-EINVAL),
          (int folder, const char *path, char *into, size_t room), (folder, path, into, room))
ANSWERING(__readlink_chk, AT_FDCWD, false, fail_with(-EINVAL),
          (const char *path, char *into, size_t length, size_t room), (path, into, length, room))
ANSWERING(getxattr, AT_FDCWD, true, fail_with(-ENODATA),
          (const char *path, const char *name, void *into, size_t room), (path, name, into, room))
ANSWERING(lgetxattr, AT_FDCWD, false, fail_with(-ENODATA),
          (const char *path, const char *name, void *into, size_t room), (path, name, into, room))
ANSWERING(listxattr, AT_FDCWD, true, 0, (const char *path, char *into, size_t room), (path, into, room))
ANSWERING(llistxattr, AT_FDCWD, false, 0, (const char *path, char *into, size_t room), (path, into, room))

EXPORTED ssize_t fgetxattr(int fd, const char *name, void *into, size_t room)
{
    OF_DESCRIPTOR(fd, fail_with(-ENODATA), NEXT(fgetxattr)(fd, name, into, room));
}

EXPORTED ssize_t flistxattr(int fd, char *into, size_t room)
{
    OF_DESCRIPTOR(fd, 0, NEXT(flistxattr)(fd, into, room));
}

/* What is true of a draft's file system is true of the deferred folder's. */
#define OF_FILE_SYSTEM(type, name, argument_type)                                                            \
    EXPORTED type name(const char *path, argument_type argument)                                             \
    {                                                                                                        \
        DETOUR_OF(type, -1, AT_FDCWD, path, LOOKING(true),                                                   \
                  NEXT(name)(deferred_folder_of(detour.route.path), argument), NEXT(name)(path, argument),   \
                  false);                                                                                    \
    }                                                                                                        \
    EXPORTED type f##name(int fd, argument_type argument)                                                    \
    {                                                                                                        \
        OF_DESCRIPTOR(fd, NEXT(name)(deferred_folder_on(draft.device), argument),                            \
                      NEXT(f##name)(fd, argument));                                                          \
    }

OF_FILE_SYSTEM(int, statfs, struct statfs *)
OF_FILE_SYSTEM(int, statfs64, struct statfs64 *)
OF_FILE_SYSTEM(int, statvfs, struct statvfs *)
OF_FILE_SYSTEM(int, statvfs64, struct statvfs64 *)
OF_FILE_SYSTEM(long, pathconf, int)

static char *copy_path(const char *path, char *into)
{
    into = into ? into : __real_malloc(strlen(path) + 1);
    return into ? memcpy(into, path, strlen(path) + 1) : NULL;
}

EXPORTED char *realpath(const char *path, char *into)
{
    DETOUR_OF(char *, NULL, AT_FDCWD, path, LOOKING(true), copy_path(detour.route.path, into),
              NEXT(realpath)(path, into), false);
}

char *__realpath_chk(const char *path, char *into, size_t room);
EXPORTED char *__realpath_chk(const char *path, char *into, size_t room)
{
    return room < PATH_MAX ? NEXT(__realpath_chk)(path, into, room) : realpath(path, into);
}

EXPORTED char *canonicalize_file_name(const char *path)
{
    return realpath(path, NULL);
}
