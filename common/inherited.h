/* A long-lived process of our own must not keep the descriptors of whoever started it open. */
#pragma once

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

/* Closes the descriptors that it has inherited, other than the standard ones and these two, which may be -1.
 */
static inline void close_all_but(int first, int second)
{
    DIR *open_files = opendir("/proc/self/fd");

    if (!open_files)
        return;
    for (struct dirent *entry; (entry = readdir(open_files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fd != first && fd != second && fd != dirfd(open_files))
            close(fd);
    }
    closedir(open_files);
}
