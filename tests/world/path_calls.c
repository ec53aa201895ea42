/* The system calls that take a path. */
#include "tests/world/disks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#define OPEN_FILES "/proc/self/fd/"

static int result_of(int error)
{
    errno = error ? error : errno;
    return error ? -1 : 0;
}

/* The path is followed after the call's delay, since others may change it meanwhile. */
static struct place reach(const char *what, const char *path)
{
    const int node = this_process()->node;
    const int error = disk_call(place_find(node, path).disk, what, path);

    return error ? (struct place){.error = error} : place_find(node, path);
}

static struct place reach_existing(const char *what, const char *path)
{
    struct place place = reach(what, path);

    place.error = place.error ? place.error : place.inode ? 0 : ENOENT;
    return place;
}

static struct place reach_new(const char *what, const char *path)
{
    struct place place = reach(what, path);

    place.error = place.error ? place.error : place.inode ? EEXIST : 0;
    return place;
}

static int open_path(const char *path, int flags, uint32_t permissions)
{
    struct place place = !(flags & O_CREAT) ? reach_existing("open", path)
                         : flags & O_EXCL   ? reach_new("create", path)
                                            : reach("create", path);

    if (place.error)
        return result_of(place.error);
    if (!place.inode)
        place.inode = place_create(&place, S_IFREG | permissions);
    if (flags & O_TRUNC)
        inode_resize(place.inode, 0);
    return inode_open(place.inode, path, flags);
}

static int fill_status(const struct inode *inode, struct stat *status)
{
    *status =
        (struct stat){.st_dev = inode->disk->device,
                      .st_ino = inode->number,
                      .st_mode = inode->mode,
                      .st_nlink = inode->links,
                      .st_uid = geteuid(),
                      .st_size = (off_t)inode->size,
                      .st_mtim = {(time_t)(inode->mtime / SECONDS), (long)(inode->mtime % SECONDS * 1000)},
                      .st_ctim = {(time_t)(inode->ctime / SECONDS), (long)(inode->ctime % SECONDS * 1000)}};
    return 0;
}

static int stat_path(const char *path, struct stat *status)
{
    const struct place place = reach_existing("stat", path);

    return place.error ? result_of(place.error) : fill_status(place.inode, status);
}

static int stat_open(int fd, struct stat *status)
{
    const struct open_file *file = open_file_of(fd);
    const int error = disk_call(file->inode->disk, "fstat", file->path);

    return error ? result_of(error) : fill_status(file->inode, status);
}

/* A look at a descriptor that need not be in step with the disk asks nothing of it. */
static int look_at(int fd, const char *path, int flags, struct statx *found)
{
    struct stat status;

    if (!*path && !descriptor_is_file(fd))
        return result_of(EBADF);
    const int result = *path                        ? stat_path(path, &status)
                       : flags & AT_STATX_DONT_SYNC ? fill_status(open_file_of(fd)->inode, &status)
                                                    : stat_open(fd, &status);
    if (result == 0)
        *found = (struct statx){.stx_dev_major = major(status.st_dev),
                                .stx_dev_minor = minor(status.st_dev),
                                .stx_ino = status.st_ino,
                                .stx_mode = (uint16_t)status.st_mode,
                                .stx_size = (uint64_t)status.st_size};
    return result;
}

static int unlink_path(int folder, const char *name)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s%s%s", folder == AT_FDCWD ? "" : open_file_of(folder)->path,
             folder == AT_FDCWD ? "" : "/", name);
    const struct place place = reach_existing("unlink", path);
    if (place.error || S_ISDIR(place.inode->mode))
        return result_of(place.error ? place.error : EISDIR);
    place_unlink(&place, this_process()->node, path);
    return 0;
}

static int link_path(const char *from, const char *to)
{
    const struct place target = reach_new("link", to);
    const struct place source = place_find(this_process()->node, from);

    if (target.error || !source.inode || source.inode->links == 0)
        return result_of(target.error ? target.error : ENOENT);
    if (source.disk != target.disk)
        return result_of(EXDEV);
    place_link(&target, source.inode);
    return 0;
}

WRAP(int, rename, const char *from, const char *to)
{
    const struct place source = reach_existing("rename", from);
    const struct place target = place_find(this_process()->node, to);
    const int error = source.error ? source.error : target.error;

    if (error || (target.inode && target.inode->names))
        return result_of(error ? error : ENOTEMPTY);
    place_rename(this_process()->node, from, to);
    return 0;
}

/* The product makes most of its calls through this, to get past its own guard. */
WRAP(long, syscall, long number, ...)
{
    intptr_t words[5];
    va_list arguments;

    va_start(arguments, number);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = va_arg(arguments, intptr_t);
    va_end(arguments);
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    switch (number) {
    case SYS_openat:
        return open_path((const char *)words[1], (int)words[2], (uint32_t)words[3]);
    case SYS_newfstatat:
        return stat_path((const char *)words[1], (struct stat *)words[2]);
    case SYS_fstat:
        return stat_open((int)words[0], (struct stat *)words[1]);
    case SYS_statx:
        return look_at((int)words[0], (const char *)words[1], (int)words[2], (struct statx *)words[4]);
    case SYS_unlinkat:
        return unlink_path((int)words[0], (const char *)words[1]);
    case SYS_linkat:
        return link_path((const char *)words[1], (const char *)words[3]);
    case SYS_renameat2:
        return __wrap_rename((const char *)words[1], (const char *)words[3]);
    default:
        fail("system call %ld is not simulated", number);
    }
    /* NOLINTEND(performance-no-int-to-ptr) */
}

WRAP(int, access, const char *path, int mode)
{
    (void)mode;
    return result_of(reach_existing("access", path).error);
}

WRAP(int, faccessat, int folder, const char *path, int mode, int flags)
{
    (void)folder, (void)flags;
    return __wrap_access(path, mode);
}

WRAP(char *, realpath, const char *path, char *resolved)
{
    return __wrap_access(path, F_OK) == 0 ? memcpy(resolved, path, strlen(path) + 1) : NULL;
}

WRAP(int, statvfs, const char *path, struct statvfs *room)
{
    *room = (struct statvfs){.f_frsize = MIB, .f_blocks = 1024, .f_bavail = 1024};
    return __wrap_access(path, F_OK);
}

WRAP(int, mkdir, const char *path, mode_t permissions)
{
    const struct place place = reach_new("mkdir", path);

    if (!place.error)
        place_create(&place, S_IFDIR | permissions);
    return result_of(place.error);
}

WRAP(int, rmdir, const char *path)
{
    const struct place place = reach_existing("rmdir", path);

    if (place.error || place.inode->names || !place.folder)
        return result_of(place.error ? place.error : ENOTEMPTY);
    place_unlink(&place, this_process()->node, path);
    return 0;
}

WRAP(int, symlink, const char *target, const char *path)
{
    const struct place place = reach_new("symlink", path);

    if (!place.error)
        place_create(&place, S_IFLNK | 0777)->link = must_have(strdup(target));
    return result_of(place.error);
}

WRAP(ssize_t, readlink, const char *path, char *text, size_t room)
{
    if (strncmp(path, OPEN_FILES, strlen(OPEN_FILES)) == 0) {
        const struct open_file *file = open_file_of((int)strtol(path + strlen(OPEN_FILES), NULL, 10));
        return snprintf(text, room, "%s%s", file->path, file->is_unlinked ? " (deleted)" : "");
    }
    const struct place place = reach_existing("readlink", path);
    return place.error ? result_of(place.error) : snprintf(text, room, "%s", place.inode->link);
}

/* A folder as it was when it was opened. */
struct listing {
    int fd;
    struct dirent *entries;
    size_t count;
    size_t next;
};

WRAP(DIR *, opendir, const char *path)
{
    const struct place place = reach_existing("opendir", path);

    if (result_of(place.error ? place.error : S_ISDIR(place.inode->mode) ? 0 : ENOTDIR))
        return NULL;
    struct listing *listing = NEW(struct listing);
    listing->fd = inode_open(place.inode, path, O_RDONLY);
    for (const struct name *name = place.inode->names; name; name = name->next) {
        struct dirent entry = {.d_ino = name->inode->number, .d_type = IFTODT(name->inode->mode)};

        snprintf(entry.d_name, sizeof entry.d_name, "%s", name->text);
        APPEND(listing->entries, listing->count, entry);
    }
    return (DIR *)listing;
}

WRAP(struct dirent *, readdir, DIR *folder)
{
    struct listing *listing = (struct listing *)folder;

    return listing->next < listing->count ? &listing->entries[listing->next++] : NULL;
}

WRAP(int, dirfd, DIR *folder)
{
    return ((struct listing *)folder)->fd;
}

WRAP(int, closedir, DIR *folder)
{
    struct listing *listing = (struct listing *)folder;

    descriptor_close(listing->fd);
    free(listing->entries);
    free(listing);
    return 0;
}
