#include "flush/target.h"

#include "common/direct_calls.h"
#include "common/mark.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

/* The name of a file beside the user's is longer than the user's by at most this much. */
#define SUFFIXES_ROOM 80

/* An empty file's time does not count: creating it again, or giving it a layout, changes no byte. */
bool baseline_holds(const struct baseline *baseline, const struct disk_state *now)
{
    return baseline->may_differ ||
           (now->size == baseline->size && (now->size == 0 || now->mtime_ns == baseline->mtime_ns));
}

enum fate target_fate(enum presence presence, const struct baseline *baseline, const struct disk_state *now)
{
    switch (presence) {
    case FILE_IS_THERE:
        return baseline_holds(baseline, now) ? FATE_IN_PLACE : FATE_BESIDE;
    case FILE_IS_DELETED:
        return FATE_DROPPED;
    case FILE_MAY_BE_MOVED:
        return FATE_RESCUED;
    case FOLDER_IS_GONE:
        return FATE_POSTPONED;
    case FOLDER_IS_BACK:
        return FATE_RECREATED;
    case FILE_LOST_ITS_MARK:
    case FILE_IS_MISSING:
        break;
    }
    return FATE_BESIDE;
}

void target_name_beside(char beside[PATH_MAX], const char *path, uint64_t run, uint64_t file,
                        const char *suffix)
{
    const char *slash = strrchr(path, '/');
    int name = slash ? (int)(slash - path) + 1 : 0;
    int most = name + NAME_MAX < PATH_MAX ? name + NAME_MAX : PATH_MAX;

    snprintf(beside, PATH_MAX, "%.*s.univistor-%08" PRIx32 "-%" PRIx64 "%s", most - SUFFIXES_ROOM, path,
             (uint32_t)run, file, suffix);
}

int target_open_in_place(int file, bool overwrites)
{
    int target = file_reopen(file, O_WRONLY);
    /* The mark must outlast a power cut that finds old and new bytes mixed. */
    int error = target >= 0 && overwrites ? direct_result(fsync(target)) : 0;

    if (error)
        close(target);
    return error ? error : target;
}

int target_create(const char *partial, uint32_t permissions)
{
    return direct_open(AT_FDCWD, partial, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, permissions);
}

int target_copy_from(int target, int file, uint64_t limit)
{
    int source = file_reopen(file, O_RDONLY);
    ssize_t copied = 0;

    if (source < 0)
        return source;
    while (limit > 0 && (copied = sendfile(target, source, NULL, min_u64(limit, GIB))) > 0)
        limit -= (uint64_t)copied;
    int error = copied < 0 ? -errno : 0;
    close(source);
    return error;
}

int target_sync(int target)
{
    int error = direct_result(fsync(target));

    if (!error)
        posix_fadvise(target, 0, 0, POSIX_FADV_DONTNEED);
    return error;
}

/* Returns whether a later change will show in the time. Setting it fails on another user's file, which is no
 * error. */
static bool set_mtime(int file, int64_t mtime_ns, struct disk_state *disk)
{
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, time_from_ns(mtime_ns)};
    char link[FILE_LINK_PATH_MAX];

    file_link_path(file, link);
    if (futimens(file, times) != 0 && errno == EBADF)
        syscall(SYS_utimensat, AT_FDCWD, link, times, 0);
    return file_describe(file, NULL, disk) == 0 && disk->mtime_ns != disk->ctime_ns;
}

/* The change time is the file system's present. The kernel's clock for it moves only every few milliseconds,
 * so one nanosecond less makes a time that no later write can get. */
bool target_set_time(int file, const struct file_time *time, struct disk_state *disk)
{
    if (time->changed_ns == 0)
        return true;
    /* Where times have whole seconds, a quick flush has left the right one. */
    if (disk_keeps_whole_seconds(disk->ctime_ns) &&
        disk->mtime_ns == time->mtime_ns - time->mtime_ns % NANOSECONDS)
        return disk->mtime_ns != disk->ctime_ns;
    return set_mtime(file, time->mtime_ns, disk) ||
           (time->mtime_ns % NANOSECONDS != 0 && set_mtime(file, time->mtime_ns - 1, disk));
}

int target_complete(int target, uint64_t size, const struct file_time *time)
{
    struct disk_state disk;
    int error = file_describe(target, NULL, &disk);

    if (!error && disk.size < size)
        error = direct_result(ftruncate(target, (off_t)size));
    if (error)
        return error;
    target_set_time(target, time, &disk);
    return target_sync(target);
}

int target_mark_as_partial(int target, uint64_t run, uint64_t file)
{
    struct stat status;
    const int error = direct_fstat(target, &status);

    return error ? error
                 : mark_set(target, &(struct mark){.run = run, .file = file, .inode = ~status.st_ino}, NULL);
}

int target_name(const char *partial, const char *name, bool replaces)
{
    if (replaces)
        return direct_rename(AT_FDCWD, partial, AT_FDCWD, name, 0);
    /* Not every file system has RENAME_NOREPLACE. */
    int error = direct_link(AT_FDCWD, partial, AT_FDCWD, name, 0);
    if (!error)
        direct_unlink(AT_FDCWD, partial, 0);
    return error;
}
