#include "common/file_system.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/file_time.h"
#include "common/hash.h"
#include "common/range.h"
#include "common/text_file.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#define KNOWN_DEVICES 64

static const struct {
    uint32_t magic;
    struct traits traits;
} types[] = {
    {0x0000EF53, {.is_private = true}},                  /* ext4 */
    {0x58465342, {.is_private = true}},                  /* XFS */
    {0x9123683E, {.is_private = true}},                  /* Btrfs */
    {0x2FC12FC1, {.is_private = true}},                  /* ZFS */
    {0xF2F52010, {.is_private = true}},                  /* F2FS */
    {0x01021994, {.is_private = true}},                  /* tmpfs */
    {0x858458F6, {.is_private = true}},                  /* ramfs */
    {0x794C7630, {.is_private = true}},                  /* overlayfs */
    {0x0BD00BD0, {.is_lustre = true}},                   /* Lustre */
    {0x47504653, {.coherence = COHERENT}},               /* GPFS */
    {0x00C36400, {.coherence = COHERENT}},               /* CephFS */
    {0x00006969, {CLOSE_TO_OPEN, .renames_held = true}}, /* NFS */
    {0x65735546, {.coherence = TIMED}},                  /* FUSE */
};

/* Each entry has a device in its high half, and that device's traits in its low half. */
static _Atomic uint64_t known[KNOWN_DEVICES];
_Static_assert(sizeof(struct traits) == sizeof(uint32_t), "they are stored as one");

static _Atomic uint64_t *place_of(uint64_t device)
{
    return &known[(device ^ device >> 8) % KNOWN_DEVICES];
}

static bool recall(uint64_t device, struct traits *traits)
{
    const uint64_t entry = atomic_load_explicit(place_of(device), memory_order_relaxed);

    memcpy(traits, &(uint32_t){(uint32_t)entry}, sizeof *traits);
    return entry != 0 && entry >> 32 == device;
}

struct traits traits_on(int fd, uint64_t device)
{
    struct traits traits;
    struct statfs facts;
    uint32_t stored;

    if (recall(device, &traits))
        return traits;
    if (fstatfs(fd, &facts) != 0)
        return (struct traits){.coherence = CLOSE_TO_OPEN};
    /* The kernel's own file systems, such as /proc, have no blocks. */
    traits = (struct traits){.coherence = facts.f_blocks == 0 ? COHERENT : CLOSE_TO_OPEN};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (types[i].magic == (uint32_t)facts.f_type)
            traits = types[i].traits;
    }
    /* A read-only FUSE mount is taken for a tree of software, such as CVMFS, and so for coherent. */
    if (facts.f_flags & ST_RDONLY && traits.coherence == TIMED)
        traits.coherence = COHERENT;
    memcpy(&stored, &traits, sizeof stored);
    atomic_store_explicit(place_of(device), device << 32 | stored, memory_order_relaxed);
    return traits;
}

struct traits traits_at(int folder, const char *path, uint64_t device)
{
    struct traits traits;

    if (recall(device, &traits))
        return traits;
    const int fd = direct_open(folder, path, O_PATH, 0);
    traits = traits_on(fd, device);
    if (fd >= 0)
        close(fd);
    return traits;
}

struct traits traits_of(int fd)
{
    struct glance glance;

    if (file_glance(fd, "", AT_EMPTY_PATH, &glance) != 0)
        return (struct traits){.coherence = CLOSE_TO_OPEN};
    return traits_on(fd, glance.device);
}

static int look(int folder, const char *path, int flags, unsigned wanted, struct glance *glance)
{
    struct statx status;
    const int error = direct_result(syscall(SYS_statx, folder, path, flags, wanted, &status));

    if (!error)
        *glance = (struct glance){
            makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, status.stx_size,
            time_to_ns((struct timespec){status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec}),
            S_ISREG(status.stx_mode)};
    return error;
}

int file_glance(int folder, const char *path, int flags, struct glance *glance)
{
    struct stat status;
    int error = look(folder, path, flags | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, glance);

    /* An old kernel, or a container's filter, may refuse `statx`. Plain `stat` serves then. */
    if (error != -ENOSYS && error != -EPERM)
        return error;
    error = direct_stat(folder, path, &status, flags);
    if (!error)
        *glance = (struct glance){status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                  time_to_ns(status.st_mtim), S_ISREG(status.st_mode)};
    return error;
}

bool path_leads_to(int folder, const char *path, int flags, int fd)
{
    struct glance named;
    struct glance held;

    return file_glance(folder, path, flags, &named) == 0 && file_glance(fd, "", AT_EMPTY_PATH, &held) == 0 &&
           named.device == held.device && named.inode == held.inode;
}

double file_renew(int fd)
{
    struct glance before;

    if (file_glance(fd, "", AT_EMPTY_PATH, &before) != 0)
        return 0;
    const enum coherence coherence = traits_on(fd, before.device).coherence;
    if (coherence == COHERENT)
        return 0;
    struct glance after = before;
    const int reader = file_reopen(fd, O_RDONLY);
    /* The reply to this renews the cache that a FUSE client has behind the kernel's. */
    if (reader >= 0 && coherence == TIMED)
        fdatasync(reader);
    look(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &after);
    const bool has_changed = after.size != before.size || after.mtime_ns != before.mtime_ns;
    if (reader >= 0) {
        if (has_changed || after.size <= REMEMBERED_BYTES)
            posix_fadvise(reader, 0, 0, POSIX_FADV_DONTNEED);
        close(reader);
    }
    const bool was_small = before.size > 0 && before.size <= REMEMBERED_BYTES;
    return coherence == TIMED && has_changed && was_small ? REMEMBERED_SECONDS : 0;
}

void file_renew_and_wait(int fd)
{
    const double wait = file_renew(fd);

    if (wait > 0) {
        sleep_seconds(wait);
        file_renew(fd);
    }
}

enum coherence folder_renew(int folder, const char *path)
{
    char parent[PATH_MAX];
    struct glance glance;

    path_folder(path, parent);
    if (file_glance(folder, parent, 0, &glance) != 0)
        return COHERENT;
    const enum coherence coherence = traits_at(folder, parent, glance.device).coherence;
    if (coherence == CLOSE_TO_OPEN)
        look(folder, parent, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &glance);
    return coherence;
}

struct mount {
    char point[256];
    char source[256];
    char options[1024]; /* Each option has a comma on both sides. */
};

/* Leaves `mount` empty if there is none. */
static int find_mount(uint64_t device, struct mount *mount)
{
    struct text_file mounts;
    char wanted[32];
    bool found = false;
    const int error = text_file_open("/proc/self/mountinfo", GIB, &mounts);

    if (error)
        return error;
    snprintf(wanted, sizeof wanted, "%u:%u", major(device), minor(device));
    for (const char *line; !found && (line = text_file_next(&mounts));) {
        char numbers[32];
        char options[1000] = "";
        const char *tail = strstr(line, " - ");

        found = tail && sscanf(line, "%*s %*s %31s %*s %255s", numbers, mount->point) == 2 &&
                strcmp(numbers, wanted) == 0 &&
                sscanf(tail, " - %*s %255s %999s", mount->source, options) >= 1;
        snprintf(mount->options, sizeof mount->options, ",%s,", options);
    }
    if (!found)
        *mount = (struct mount){0};
    text_file_close(&mounts);
    return 0;
}

int mount_hash(uint64_t device, uint64_t *hash)
{
    struct mount mount;
    const int error = find_mount(device, &mount);

    if (!error)
        *hash = hash_bytes(hash_bytes(*hash, mount.point, strlen(mount.point)), mount.source,
                           strlen(mount.source));
    return error;
}

/* "nolock" is not among the signs: NFS shows "local_lock=all" with it, and Lustre shows it on mounts that do
 * have locks. */
bool options_keep_locks_local(const char *options)
{
    static const char *const signs[] = {",localflock,", ",local_lock=all,", ",local_lock=flock,"};
    bool found = false;

    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        found |= strstr(options, signs[i]) != NULL;
    return found;
}

bool mount_has_local_locks(uint64_t device)
{
    struct mount mount;

    return find_mount(device, &mount) == 0 && options_keep_locks_local(mount.options);
}
