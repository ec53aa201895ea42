#include "common/file_key.h"

#include "common/direct_calls.h"
#include "common/file_time.h"
#include "common/hash.h"

#include <limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#ifndef AT_HANDLE_FID
#define AT_HANDLE_FID 0x200
#endif

#define KNOWN_DEVICES 16

struct file_system {
    dev_t device;
    uint64_t id;
    bool stable_handles; /* FUSE, for one, makes them up on each node. */
};

/* Slots are claimed once and never change, so that neither a thread nor a fork can find a lock held. */
static struct {
    struct file_system system;
    atomic_bool ready;
} known[KNOWN_DEVICES];
static atomic_uint known_count;

static int hash_boot(uint64_t *hash)
{
    char id[40];
    int fd = direct_open(AT_FDCWD, "/proc/sys/kernel/random/boot_id", O_RDONLY, 0);
    if (fd < 0)
        return fd == -ENOENT || fd == -EACCES ? 0 : fd;
    int length = direct_result(read(fd, id, sizeof id));
    close(fd);
    if (length < 0)
        return length;
    *hash = hash_bytes(*hash, id, (size_t)length);
    return 0;
}

uint64_t machine_id(void)
{
    uint64_t hash = 0;

    return hash_boot(&hash) == 0 ? hash : 0;
}

/* What tells one file system from another of its type has to be the same on all nodes that see it. */
static int identify_system(int fd, dev_t device, struct file_system *system)
{
    struct statfs facts;
    if (fstatfs(fd, &facts) != 0)
        return -errno;
    const uint32_t magic = (uint32_t)facts.f_type;
    const struct traits traits = traits_on(fd, device);
    const bool is_nfs = magic == NFS_SUPER_MAGIC;

    *system = (struct file_system){device, hash_bytes(HASH_START, &magic, sizeof magic),
                                   traits.is_private || traits.is_lustre || is_nfs};
    if (is_nfs) /* A handle names the export too, so `birth` does the job. */
        return 0;
    if (!system->stable_handles) /* It is taken to be shared, and mounted alike on all nodes. */
        return mount_hash(device, &system->id);
    /* Lustre gives all its clients one device number. Nodes that are cloned from one image share their UUIDs.
     */
    system->id = hash_bytes(system->id, &device, sizeof device);
    return traits.is_private ? hash_boot(&system->id) : 0;
}

static int find_system(int fd, dev_t device, struct file_system *system)
{
    for (int i = 0; i < KNOWN_DEVICES; i++) {
        if (atomic_load(&known[i].ready) && known[i].system.device == device) {
            *system = known[i].system;
            return 0;
        }
    }
    int error = identify_system(fd, device, system);
    if (error || atomic_load(&known_count) >= KNOWN_DEVICES)
        return error;
    unsigned slot = atomic_fetch_add(&known_count, 1);
    if (slot < KNOWN_DEVICES) {
        known[slot].system = *system;
        atomic_store(&known[slot].ready, true);
    }
    return 0;
}

static bool is_unsupported(int error)
{
    return error == -EOPNOTSUPP || error == -ENOSYS || error == -EPERM || error == -EINVAL;
}

/* A handle holds the inode's generation, and unlike the ioctl for that it can be had with O_PATH. */
static int birth_from_handle(int fd, uint64_t *birth)
{
    union {
        struct file_handle handle;
        char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } buffer = {.handle.handle_bytes = MAX_HANDLE_SZ};
    int mount;

    int error = direct_result(name_to_handle_at(fd, "", &buffer.handle, &mount, AT_EMPTY_PATH));
    if (error == -EOPNOTSUPP) {
        buffer.handle.handle_bytes = MAX_HANDLE_SZ;
        error =
            direct_result(name_to_handle_at(fd, "", &buffer.handle, &mount, AT_EMPTY_PATH | AT_HANDLE_FID));
    }
    if (!error)
        *birth = hash_bytes(HASH_START, buffer.handle.f_handle, buffer.handle.handle_bytes);
    return error;
}

/* This is second best to a handle, since two files made within one clock tick have the same birth time. */
static int birth_from_time(int fd, uint64_t *birth)
{
    struct statx facts;
    int error = direct_result(syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BTIME, &facts));

    *birth = 0;
    if (!error && (facts.stx_mask & STATX_BTIME))
        *birth = (uint64_t)facts.stx_btime.tv_sec * 1000000000U + facts.stx_btime.tv_nsec;
    return is_unsupported(error) ? 0 : error;
}

static struct disk_state state_of(const struct stat *status)
{
    return (struct disk_state){
        .size = (uint64_t)status->st_size,
        .mtime_ns = time_to_ns(status->st_mtim),
        .ctime_ns = time_to_ns(status->st_ctim),
        .atime_ns = time_to_ns(status->st_atim),
        .links = (uint32_t)status->st_nlink,
        .mode = status->st_mode,
    };
}

int file_examine(int fd, struct file_facts *facts)
{
    struct file_system system = {0};
    struct stat status;
    int error = direct_fstat(fd, &status);

    if (!error)
        error = find_system(fd, status.st_dev, &system);
    if (error)
        return error;
    *facts = (struct file_facts){{system.id, status.st_ino, 0},
                                 state_of(&status),
                                 status.st_dev,
                                 BIRTH_FROM_HANDLE,
                                 traits_on(fd, status.st_dev)};
    error = system.stable_handles ? birth_from_handle(fd, &facts->key.birth) : -EOPNOTSUPP;
    if (!is_unsupported(error))
        return error;
    facts->birth_source = BIRTH_FROM_TIME;
    return birth_from_time(fd, &facts->key.birth);
}

int file_describe(int fd, struct file_key *key, struct disk_state *state)
{
    struct file_facts facts;
    struct stat status;
    int error = key ? file_examine(fd, &facts) : direct_fstat(fd, &status);

    if (!error && key)
        *key = facts.key;
    if (!error && state)
        *state = key ? facts.disk : state_of(&status);
    return error;
}

bool file_is_unread(int fd, int64_t atime_ns)
{
    struct stat status;
    char byte;

    if (direct_fstat(fd, &status) != 0 || time_to_ns(status.st_atim) != atime_ns ||
        !traits_on(fd, status.st_dev).is_private)
        return false;
    const int reader = file_reopen(fd, O_RDONLY);
    if (reader < 0)
        return false;
    const bool has_read = pread(reader, &byte, 1, 0) >= 0 && direct_fstat(fd, &status) == 0;
    close(reader);
    return has_read && time_to_ns(status.st_atim) != atime_ns;
}

bool file_key_equal(const struct file_key *a, const struct file_key *b)
{
    return a->system == b->system && a->inode == b->inode && a->birth == b->birth;
}

int file_key_home(const struct file_key *key, int servers)
{
    /* FNV's low bits depend only on the low bits of each byte, and inode numbers come in strides. */
    return (int)((hash_bytes(HASH_START, key, sizeof *key) * 0x9e3779b97f4a7c15U >> 32) % (unsigned)servers);
}

void file_link_path(int fd, char *path)
{
    snprintf(path, FILE_LINK_PATH_MAX, "/proc/self/fd/%d", fd);
}

void path_folder(const char *path, char *folder)
{
    const char *slash = strrchr(path, '/');

    snprintf(folder, PATH_MAX, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
}

int file_current_path(int fd, char *path)
{
    static const char suffix[] = " (deleted)";
    char link[FILE_LINK_PATH_MAX];

    file_link_path(fd, link);
    path[0] = '\0';
    ssize_t length = readlink(link, path, PATH_MAX);
    if (length < 0)
        return -errno;
    if (length == PATH_MAX) {
        path[PATH_MAX - 1] = '\0';
        return -ENAMETOOLONG;
    }
    path[length] = '\0';

    ssize_t stem = length - (ssize_t)strlen(suffix);
    if (stem < 0 || strcmp(path + stem, suffix) != 0)
        return 0;
    struct stat opened;
    struct stat named;
    if (direct_fstat(fd, &opened) == 0 && direct_stat(AT_FDCWD, path, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
        opened.st_dev == named.st_dev && opened.st_ino == named.st_ino)
        return 0;
    path[stem] = '\0';
    return -ENOENT;
}

int file_lend_access(int fd)
{
    const mode_t needed = S_IRUSR | S_IWUSR;
    struct stat status;
    char link[FILE_LINK_PATH_MAX];

    file_link_path(fd, link);
    if (direct_fstat(fd, &status) != 0 || status.st_uid != geteuid() || (status.st_mode & needed) == needed ||
        chmod(link, (status.st_mode & ALLPERMS) | needed) != 0)
        return -EACCES;
    return (int)(status.st_mode & ALLPERMS);
}

void file_restore_access(int fd, int permissions)
{
    char link[FILE_LINK_PATH_MAX];

    file_link_path(fd, link);
    chmod(link, (mode_t)permissions);
}

int file_reopen(int fd, int flags)
{
    char link[FILE_LINK_PATH_MAX];

    file_link_path(fd, link);
    int result = direct_open(AT_FDCWD, link, flags, 0);
    int permissions = result == -EACCES ? file_lend_access(fd) : -1;
    if (permissions >= 0) {
        result = direct_open(AT_FDCWD, link, flags, 0);
        file_restore_access(fd, permissions);
    }
    return result;
}
