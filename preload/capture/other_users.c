#include "preload/interpose.h"

#include "preload/capture/other_users.h"

#include "common/direct_calls.h"
#include "common/file_system.h"
#include "preload/capture/table.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_plain(int fd)
{
    return !table_peek(fd) && !table_is_hidden(fd) && !(NEXT(fcntl)(fd, F_GETFL) & O_PATH);
}

/* A `pid` of 0 is this process, of which only plain descriptors count. */
static bool has_descriptor(long pid, const struct glance *file)
{
    char folder[64] = "/proc/self/fd";
    struct glance other;
    bool is_found = false;

    if (pid != 0)
        snprintf(folder, sizeof folder, "/proc/%ld/fd", pid);
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    for (const struct dirent *entry; !is_found && (entry = readdir(listing));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);

        /* `is_plain` is asked twice, since another thread may be about to hide this descriptor. */
        is_found = entry->d_name[0] != '.' && (pid != 0 || is_plain(fd)) &&
                   file_glance(dirfd(listing), entry->d_name, 0, &other) == 0 &&
                   other.device == file->device && other.inode == file->inode && (pid != 0 || is_plain(fd));
    }
    closedir(listing);
    return is_found;
}

bool process_has_plain_descriptor(const char *path)
{
    struct glance file;

    return file_glance(AT_FDCWD, path, 0, &file) == 0 && has_descriptor(0, &file);
}

/* The line is "PID (NAME) STATE PARENT ...", and the name may hold anything. */
static long parent_of(long pid)
{
    char text[128];

    snprintf(text, sizeof text, "/proc/%ld/stat", pid);
    const int fd = direct_open(AT_FDCWD, text, O_RDONLY, 0);
    if (fd < 0)
        return 0;
    const ssize_t length = NEXT(read)(fd, text, sizeof text - 1);
    NEXT(close)(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *end = strrchr(text, ')');
    return end && strlen(end) > strlen(") S ") ? strtol(end + strlen(") S "), NULL, 10) : 0;
}

bool ancestor_has_descriptor(const char *path)
{
    struct glance file;

    for (long pid = file_glance(AT_FDCWD, path, 0, &file) == 0 ? getppid() : 0; pid > 0;
         pid = parent_of(pid)) {
        if (has_descriptor(pid, &file))
            return true;
    }
    return false;
}
