#include "common/kept.h"

#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/folders.h"
#include "common/log.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOTES_FOLDER "%s/kept-1/%016" PRIx64
#define HIDDEN_FOLDER "/.univistor-kept-"
#define NAMES_TRIED 100

static int note_path(struct kept_place place, uint64_t id, const char *kind, char *path)
{
    int length =
        snprintf(path, PATH_MAX, NOTES_FOLDER "/%" PRIx64 ".%s", place.state_dir, place.run, id, kind);

    return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* Cuts `path` to its folder, and removes that if it is empty. */
static bool remove_parent(char *path)
{
    char *slash = strrchr(path, '/');

    if (!slash)
        return false;
    *slash = '\0';
    return rmdir(path) == 0;
}

static int write_note(struct kept_place place, uint64_t id, const char *kind, const char *target)
{
    char path[PATH_MAX];

    int error = note_path(place, id, kind, path);
    if (!error)
        error = direct_result(symlink(target, path));
    if (error == -ENOENT || error == -EEXIST) {
        direct_unlink(AT_FDCWD, path, 0);
        make_parents_of(path);
        error = direct_result(symlink(target, path));
    }
    return error;
}

static bool read_note(struct kept_place place, uint64_t id, const char *kind, char *target)
{
    char path[PATH_MAX];
    ssize_t length = note_path(place, id, kind, path) == 0 ? readlink(path, target, PATH_MAX - 1) : -1;

    target[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

static void remove_note(struct kept_place place, uint64_t id, const char *kind)
{
    char path[PATH_MAX];

    if (note_path(place, id, kind, path) == 0 && direct_unlink(AT_FDCWD, path, 0) == 0 && remove_parent(path))
        remove_parent(path);
}

void kept_unlink(const char *hidden)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s", hidden);
    direct_unlink(AT_FDCWD, path, 0);
    remove_parent(path);
}

void kept_remove_notes(struct kept_place place, uint64_t id)
{
    remove_note(place, id, "file");
    remove_note(place, id, "was");
}

static void kept_drop(struct kept_place place, uint64_t id)
{
    char hidden[PATH_MAX];

    if (read_note(place, id, "file", hidden) && strstr(hidden, HIDDEN_FOLDER))
        kept_unlink(hidden);
    kept_remove_notes(place, id);
}

static bool can_hold(const char *folder, uint64_t device)
{
    struct stat status;

    return direct_stat(AT_FDCWD, folder, &status, 0) == 0 && status.st_dev == device &&
           access(folder, W_OK) == 0;
}

static bool name_below(struct kept_place place, uint64_t id, const char *top, char hidden[PATH_MAX])
{
    return snprintf(hidden, PATH_MAX, "%s" HIDDEN_FOLDER "%016" PRIx64 "/%" PRIx64, top, place.run, id) <
           PATH_MAX;
}

/* The highest folder that takes the link is one that the program cannot remove, so its rmdir never notices.
 * A lower one serves where project quotas forbid links between folders. */
bool kept_choose(struct kept_place place, uint64_t id, const char *path, uint64_t device, bool state_is_near,
                 unsigned nth, char hidden[PATH_MAX])
{
    char folder[PATH_MAX];

    if (state_is_near && nth-- == 0)
        return name_below(place, id, place.state_dir, hidden);
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (can_hold(slash == path ? "/" : folder, device) && nth-- == 0)
            return name_below(place, id, folder, hidden);
    }
    return false;
}

int kept_note(struct kept_place place, uint64_t id, const char *path, const char *hidden)
{
    int error = write_note(place, id, "was", path);

    return error ? error : write_note(place, id, "file", hidden);
}

/* The folder is private, because the file may have relied on its own folders to keep others out. */
static int make_hidden_folder(const char *path)
{
    return mkdir(path, 0700) != 0 && errno != EEXIST ? -errno : folder_check_private(path);
}

int kept_link(int fd, const char *hidden)
{
    char self[FILE_LINK_PATH_MAX];
    char folder[PATH_MAX];
    int tries = 3;
    int error;

    file_link_path(fd, self);
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(hidden, '/') - hidden), hidden);
    /* Another server may remove the folder, as empty, between the two steps. */
    do {
        error = make_hidden_folder(folder);
        if (!error)
            error = direct_link(AT_FDCWD, self, AT_FDCWD, hidden, AT_SYMLINK_FOLLOW);
    } while (error == -ENOENT && --tries > 0);
    if (error)
        rmdir(folder);
    return error;
}

static bool is_same_file(const char *path, const struct stat *file)
{
    struct stat status;

    return direct_stat(AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

/* Not under its old name: the program meant to delete it, and it may be a lock file and no checkpoint. */
static int link_beside(const char *hidden, const struct stat *file, char *old, char *path)
{
    int error = -EEXIST;

    make_parents_of(old);
    for (int i = 1; error == -EEXIST && i <= NAMES_TRIED; i++) {
        int length = i == 1 ? snprintf(path, PATH_MAX, "%s.previous", old)
                            : snprintf(path, PATH_MAX, "%s.previous.%d", old, i);
        if (length >= PATH_MAX)
            return -ENAMETOOLONG;
        error = is_same_file(path, file) ? 0 : direct_link(AT_FDCWD, hidden, AT_FDCWD, path, 0);
    }
    return error;
}

static void offer_back(struct kept_place place, uint64_t id)
{
    char hidden[PATH_MAX];
    char old[PATH_MAX];
    char path[PATH_MAX];
    struct stat file = {0};

    read_note(place, id, "was", old);
    int error = read_note(place, id, "file", hidden)
                    ? direct_stat(AT_FDCWD, hidden, &file, AT_SYMLINK_NOFOLLOW)
                    : -ENOENT;
    if (error == -ENOENT || (!error && is_same_file(old, &file))) {
        kept_drop(place, id); /* The deletion never happened. */
        return;
    }
    if (!error)
        error = old[0] ? link_beside(hidden, &file, old, path) : -EIO;
    if (error) {
        log_warning("%s was deleted before newer files had reached the disk, and cannot be put back: %s.\n"
                    "           It is at %s.",
                    old, strerror(-error), hidden);
        return;
    }
    log_warning("%s was deleted before newer files had reached the disk.\n           It is back, as %s.", old,
                path);
    kept_drop(place, id);
}

void kept_resolve(const char *state_dir, uint64_t run, bool successors_arrived)
{
    const struct kept_place place = {state_dir, run};
    char path[PATH_MAX];

    snprintf(path, sizeof path, NOTES_FOLDER, state_dir, run);
    DIR *notes = opendir(path);
    if (!notes)
        return;
    for (const struct dirent *entry; (entry = readdir(notes));) {
        char *kind;
        uint64_t id = strtoull(entry->d_name, &kind, 16);
        if (strcmp(kind, ".was") == 0)
            (successors_arrived ? kept_drop : offer_back)(place, id);
    }
    closedir(notes);
}
