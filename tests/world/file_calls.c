/* The system calls that take an open file. */
#include "store/memory.h"
#include "tests/world/disks.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define NFS_MAGIC 0x6969
#define EXT4_MAGIC 0xEF53

/* The inode; or NULL, with errno set, if the call fails. */
static struct inode *reach(const char *what, int fd)
{
    const struct open_file *file = open_file_of(fd);
    const int error = disk_call(file->inode->disk, what, file->path);

    errno = error ? error : errno;
    return error ? NULL : file->inode;
}

static struct inode *reach_to_write(const char *what, int fd)
{
    if ((open_file_of(fd)->flags & O_ACCMODE) == O_RDONLY)
        fail("%s on %s, which is not open for writing", what, open_file_of(fd)->path);
    return reach(what, fd);
}

WRAP(int, close, int fd)
{
    if (!descriptor_find(fd)->is_socket)
        reach("close", fd);
    descriptor_close(fd);
    return 0;
}

WRAP(int, fcntl, int fd, int command, ...)
{
    if (command == F_GETFL)
        return open_file_of(fd)->flags;
    if (command != F_DUPFD_CLOEXEC && command != F_ADD_SEALS)
        fail("fcntl %d is not simulated", command);
    return command == F_ADD_SEALS ? 0 : descriptor_add(descriptor_find(fd));
}

WRAP(int, dup3, int from, int to, int flags)
{
    (void)flags;
    descriptor_replace(to, descriptor_find(from));
    return to;
}

WRAP(ssize_t, pread, int fd, void *into, size_t length, off_t offset)
{
    struct inode *inode = reach("pread", fd);

    if (!inode)
        return -1;
    length = min_u64(length, inode->size - min_u64(inode->size, (uint64_t)offset));
    if (length > 0)
        memcpy(into, inode_bytes(inode) + offset, length);
    return (ssize_t)length;
}

WRAP(ssize_t, pwrite, int fd, const void *from, size_t length, off_t offset)
{
    struct inode *inode = reach_to_write("pwrite", fd);

    if (!inode)
        return -1;
    if (inode->disk->kind != DISK_SHM && length > 4 * KIB && one_in(8))
        length = round_down(length / 2 + 4 * KIB - 1, 4 * KIB);
    inode_write(inode, this_process()->node, from,
                (struct range){(uint64_t)offset, (uint64_t)offset + length});
    return (ssize_t)length;
}

/* Any write may be short. */
WRAP(ssize_t, pwritev, int fd, const struct iovec *places, int count, off_t offset)
{
    (void)count;
    return __wrap_pwrite(fd, places->iov_base, places->iov_len, offset);
}

/* As in Linux, the pages of a failed sync are dropped, and the next sync succeeds without them. */
WRAP(int, fsync, int fd)
{
    const bool succeeds = reach("fsync", fd) != NULL;

    inode_sync(open_file_of(fd)->inode, this_process()->node, succeeds);
    return succeeds ? 0 : -1;
}

WRAP(int, ftruncate, int fd, off_t size)
{
    struct inode *inode = reach_to_write("ftruncate", fd);

    if (inode)
        inode_resize(inode, (uint64_t)size);
    return inode ? 0 : -1;
}

/* Only to punch a hole, of which the first page will do: whatever still needs it then finds it gone. */
WRAP(int, fallocate, int fd, int mode, off_t offset, off_t length)
{
    struct inode *inode = reach_to_write("fallocate", fd);

    (void)mode;
    if (inode)
        memset(inode_bytes(inode) + offset, 0, min_u64((uint64_t)length, 4 * KIB));
    return inode ? 0 : -1;
}

WRAP(int, futimens, int fd, const struct timespec times[2])
{
    struct inode *inode = reach("futimens", fd);

    if (inode) {
        inode->mtime = (uint64_t)times[1].tv_sec * SECONDS + (uint64_t)times[1].tv_nsec / 1000;
        inode->ctime = network.now;
    }
    return inode ? 0 : -1;
}

/* Only between the starts of two files, and in one go. */
WRAP(ssize_t, sendfile, int to, int from, off_t *offset, size_t length)
{
    struct inode *source = open_file_of(from)->inode;
    struct inode *target = reach_to_write("sendfile", to);

    (void)offset;
    if (!target)
        return -1;
    length = target->size > 0 ? 0 : min_u64(length, source->size);
    if (length > 0)
        inode_write(target, this_process()->node, inode_bytes(source), (struct range){0, length});
    return (ssize_t)length;
}

WRAP(int, posix_fadvise, int fd, off_t offset, off_t length, int advice)
{
    (void)offset, (void)length, (void)advice;
    return reach("fadvise", fd) ? 0 : errno;
}

WRAP(off_t, lseek, int fd, off_t offset, int whence)
{
    return whence == SEEK_END ? (off_t)open_file_of(fd)->inode->size : offset;
}

WRAP(int, fstatfs, int fd, struct statfs *facts)
{
    const struct inode *inode = reach("fstatfs", fd);

    if (inode)
        *facts = (struct statfs){.f_type = inode->disk->kind >= DISK_PFS ? NFS_MAGIC : EXT4_MAGIC};
    return inode ? 0 : -1;
}

WRAP(int, fstatvfs, int fd, struct statvfs *room)
{
    *room = (struct statvfs){0};
    return reach("fstatvfs", fd) ? 0 : -1;
}

WRAP(int, name_to_handle_at, int fd, const char *path, struct file_handle *handle, int *mount, int flags)
{
    const struct inode *inode = reach("name_to_handle_at", fd);

    (void)path, (void)mount, (void)flags;
    if (inode)
        memcpy(handle->f_handle, &inode->number, handle->handle_bytes = sizeof inode->number);
    return inode ? 0 : -1;
}

WRAP(ssize_t, fgetxattr, int fd, const char *name, void *value, size_t room)
{
    const struct inode *inode = reach("getxattr", fd);

    (void)name, (void)room;
    if (inode && inode->mark_length == 0)
        errno = ENODATA;
    if (!inode || inode->mark_length == 0)
        return -1;
    memcpy(value, inode->mark, inode->mark_length);
    return (ssize_t)inode->mark_length;
}

WRAP(int, fsetxattr, int fd, const char *name, const void *value, size_t length, int flags)
{
    struct inode *inode = reach("setxattr", fd);

    (void)name;
    if (!inode)
        return -1;
    if ((inode->mark_length > 0) != (flags == XATTR_REPLACE)) {
        errno = flags == XATTR_REPLACE ? ENODATA : EEXIST;
        return -1;
    }
    memcpy(inode->mark, value, inode->mark_length = length);
    if (!inode_is_behind(inode) && inode->on_unmark)
        inode->on_unmark(inode->watcher);
    return 0;
}

WRAP(int, fremovexattr, int fd, const char *name)
{
    struct inode *inode = reach("removexattr", fd);

    (void)name;
    if (inode && inode->mark_length == 0)
        errno = ENODATA;
    if (!inode || inode->mark_length == 0)
        return -1;
    const bool was_behind = inode_is_behind(inode);
    inode->mark_length = 0;
    if (was_behind && inode->on_unmark)
        inode->on_unmark(inode->watcher);
    return 0;
}

static bool can_lock(const struct open_file *file, int kind)
{
    for (const struct open_file *other = file->inode->locks; other; other = other->next_lock) {
        if (kind == LOCK_EX || other->lock == LOCK_EX)
            return false;
    }
    return true;
}

WRAP(int, flock, int fd, int operation)
{
    struct open_file *file = open_file_of(fd);
    const int kind = operation & ~LOCK_NB;

    reach("flock", fd);
    open_file_unlock(file);
    while (!can_lock(file, kind)) {
        errno = EWOULDBLOCK;
        if (operation & LOCK_NB)
            return -1;
        thread_sleep(10 * MILLISECONDS);
    }
    file->lock = kind;
    LL_PREPEND2(file->inode->locks, file, next_lock);
    return 0;
}

WRAP(int, memfd_create, const char *name, unsigned flags)
{
    (void)flags;
    return inode_open(inode_make(disk_of(this_process()->node, DISK_SHM), S_IFREG | 0600), name, O_RDWR);
}

/* All processes have one address space, so a file is mapped where its bytes are. */
void *__real_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset);

WRAP(void *, mmap, void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if (fd < 0)
        return __real_mmap(address, length, protection, flags, fd, offset);
    return inode_bytes(open_file_of(fd)->inode) + offset;
}

WRAP(int, munmap, void *address, size_t length)
{
    (void)address, (void)length;
    return 0;
}

/* Bytes that were copied into a mapping would get past the simulated disk. */
WRAP(ssize_t, process_vm_readv, pid_t pid, const struct iovec *to, unsigned long to_count,
     const struct iovec *from, unsigned long from_count, unsigned long flags)
{
    (void)pid, (void)to, (void)to_count, (void)from, (void)from_count, (void)flags;
    errno = ENOSYS;
    return -1;
}

WRAP(int, madvise, void *address, size_t length, int advice)
{
    (void)address, (void)length, (void)advice;
    return 0;
}

WRAP(char *, memory_map, int fd, uint64_t bytes)
{
    return bytes > 0 ? inode_bytes(open_file_of(fd)->inode) : NULL;
}

WRAP(bool, has_idle_core, void)
{
    return !one_in(4);
}

WRAP(int, memory_prepare, int fd, char *mapping, struct range chunks, bool *huge)
{
    (void)fd, (void)mapping, (void)chunks;
    *huge = true;
    thread_sleep(pick(MILLISECONDS));
    return 0;
}
