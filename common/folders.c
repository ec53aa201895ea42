#include "common/folders.h"

#include "common/direct_calls.h"

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

int folder_check_private(const char *path)
{
    struct stat status;
    int error = direct_stat(AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW);

    if (error)
        return error;
    bool is_private = S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 077);
    return is_private ? 0 : -EEXIST;
}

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
