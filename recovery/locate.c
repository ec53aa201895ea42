#include "recovery/locate.h"

#include "common/direct_calls.h"
#include "common/mark.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#define LEVELS_UP 3       /* From the file's folder. */
#define MOST_FOLDERS 2000 /* These two bound one search. */
#define MOST_ENTRIES 200000
#define MOST_FAILURES 8 /* After so many files of one folder, its others count as deleted too. */

static bool is_absence(int error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -ELOOP || error == -ENAMETOOLONG;
}

int locate_at(const struct sought *sought, const char *path, struct located *located)
{
    struct file_key key;
    struct disk_state disk;
    struct mark mark;
    int fd = direct_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);

    if (fd < 0)
        return is_absence(fd) ? 0 : fd;
    /* Not the file system's number, which may differ after a restart of the node. */
    int error = file_describe(fd, &key, &disk);
    const bool is_it = !error && key.inode == sought->inode && key.birth == sought->birth;
    if (is_it && traits_of(fd).coherence != COHERENT) {
        file_renew(fd);
        error = file_describe(fd, NULL, &disk);
    }
    if (is_it && !error)
        error = mark_read(fd, &mark);
    if (!is_it || (error && error != -ENODATA && error != -ERR_LATER_FORMAT)) {
        close(fd);
        return error;
    }
    located->presence =
        !error && mark.run == sought->run && mark.file == sought->id ? FILE_IS_THERE : FILE_LOST_ITS_MARK;
    located->fd = fd;
    located->disk = disk;
    snprintf(located->path, sizeof located->path, "%s", path);
    return 0;
}

struct search {
    const struct sought *sought;
    const char *name;
    struct located *located;
    dev_t device;
    unsigned folders;
    unsigned entries;
    int error; /* That left a place unknown. */
};

static bool is_found(const struct search *search)
{
    return search->located->presence != FILE_IS_MISSING;
}

/* A folder that we may not enter is not one that we moved a file to. */
static void note_error(struct search *search, int error)
{
    if (error && !is_absence(error) && error != -EACCES)
        search->error = error;
}

static void try_in(struct search *search, const char *folder, const char *name)
{
    char path[PATH_MAX];

    if (snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX)
        note_error(search, locate_at(search->sought, path, search->located));
}

static DIR *open_folder(struct search *search, const char *path)
{
    DIR *folder = opendir(*path ? path : "/");

    note_error(search, folder ? 0 : -errno);
    return folder;
}

static void try_other_names(struct search *search, const char *path)
{
    DIR *folder = open_folder(search, path);

    for (const struct dirent *entry; folder && !is_found(search) && (entry = readdir(folder));) {
        if (entry->d_ino == search->sought->inode)
            try_in(search, path, entry->d_name);
    }
    if (folder)
        closedir(folder);
}

static bool is_folder_nearby(struct search *search, const char *path)
{
    struct stat status;
    int error = direct_stat(AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW);

    note_error(search, error);
    if (error || !S_ISDIR(status.st_mode))
        return false;
    search->device = search->device ? search->device : status.st_dev;
    return status.st_dev == search->device;
}

/* `path` is changed, and put back. NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it. */
static void try_below(struct search *search, char path[PATH_MAX], int depth)
{
    const size_t length = strlen(path);

    try_in(search, path, search->name);
    DIR *folder = depth > 0 && !is_found(search) ? open_folder(search, path) : NULL;
    for (const struct dirent *entry; folder && !is_found(search) && search->folders < MOST_FOLDERS &&
                                     search->entries++ < MOST_ENTRIES && (entry = readdir(folder));) {
        if ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) || strcmp(entry->d_name, ".") == 0 ||
            strcmp(entry->d_name, "..") == 0)
            continue;
        if (snprintf(path + length, PATH_MAX - length, "/%s", entry->d_name) < (int)(PATH_MAX - length) &&
            is_folder_nearby(search, path)) {
            search->folders++;
            try_below(search, path, depth - 1);
        }
        path[length] = '\0';
    }
    if (folder)
        closedir(folder);
}

/* A rename stays within one file system, so the search does too. */
static void try_other_folders(struct search *search, const char *folder)
{
    char top[PATH_MAX];
    char *slash;

    snprintf(top, sizeof top, "%s", folder);
    for (int up = 1; up <= LEVELS_UP && !is_found(search) && (slash = strrchr(top, '/')) && slash > top;
         up++) {
        *slash = '\0';
        if (is_folder_nearby(search, top))
            try_below(search, top, up + 1);
    }
}

int locate_near(const struct sought *sought, const char *path, struct search_memory *memory,
                struct located *located)
{
    struct search search = {.sought = sought, .name = strrchr(path, '/') + 1, .located = located};
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%.*s", (int)(search.name - 1 - path), path);
    if (strcmp(folder, memory->folder) != 0) {
        *memory = (struct search_memory){0};
        memcpy(memory->folder, folder, sizeof folder);
    }
    if (*memory->moved_to)
        try_in(&search, memory->moved_to, search.name);
    if (!is_found(&search))
        try_other_names(&search, folder);
    if (is_found(&search) || memory->failures >= MOST_FAILURES)
        return is_found(&search) ? 0 : search.error;
    try_other_folders(&search, folder);
    if (!is_found(&search)) {
        memory->failures += !search.error;
        return search.error;
    }
    snprintf(memory->moved_to, sizeof memory->moved_to, "%.*s",
             (int)(strrchr(located->path, '/') - located->path), located->path);
    return 0;
}
