#include "common/folders.h"

#include "common/direct_calls.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

void make_parents_of(const char *path)
{
    char folder[PATH_MAX];

    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
}

void remove_flat_folder(const char *path)
{
    DIR *folder = opendir(path);

    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        direct_unlink(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}
