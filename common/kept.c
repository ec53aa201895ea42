#include "common/kept.h"

#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/folders.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN_FOLDER "/.univistor-kept-"
#define TRIES 3 /* Another server may remove a folder, as empty, between its making and its use. */

int kept_notes_folder(struct kept_place place, char folder[PATH_MAX])
{
    int length =
        snprintf(folder, PATH_MAX, "%s/kept-%d/%016" PRIx64, place.state_dir, place.format, place.run);

    return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int note_path(struct kept_place place, uint64_t number, const char *kind, const char *suffix,
                     char path[PATH_MAX])
{
    int error = kept_notes_folder(place, path);
    const size_t length = strlen(path);

    if (!error && (size_t)snprintf(path + length, PATH_MAX - length, "/%" PRIx64 ".%s%s", number, kind,
                                   suffix) >= PATH_MAX - length)
        error = -ENAMETOOLONG;
    return error;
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

/* A note is replaced by a rename, so that no kill leaves it missing. */
int kept_write_note(struct kept_place place, uint64_t number, const char *kind, const char *text)
{
    char path[PATH_MAX];
    char fresh[PATH_MAX];
    int error = note_path(place, number, kind, "", path);

    error = error ? error : direct_result(symlink(text, path));
    for (int tries = 0; error == -ENOENT && tries < TRIES; tries++) {
        make_parents_of(path);
        error = direct_result(symlink(text, path));
    }
    if (error != -EEXIST)
        return error;
    error = note_path(place, number, kind, KEPT_UNFINISHED, fresh);
    if (error)
        return error;
    direct_unlink(AT_FDCWD, fresh, 0);
    error = direct_result(symlink(text, fresh));
    return error ? error : direct_rename(AT_FDCWD, fresh, AT_FDCWD, path, 0);
}

bool kept_read_note(struct kept_place place, uint64_t number, const char *kind, char text[PATH_MAX])
{
    char path[PATH_MAX];
    ssize_t length = note_path(place, number, kind, "", path) == 0 ? readlink(path, text, PATH_MAX - 1) : -1;

    text[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

void kept_remove_note(struct kept_place place, uint64_t number, const char *kind)
{
    char path[PATH_MAX];

    if (note_path(place, number, kind, "", path) == 0 && direct_unlink(AT_FDCWD, path, 0) == 0 &&
        remove_parent(path))
        remove_parent(path);
}

/* The note of the path is written first and removed last, since recovery finds the other notes by it. */
int kept_note(struct kept_place place, uint64_t id, const char *path, const char *hidden,
              const struct kept_terms *terms)
{
    char text[128];
    int error = kept_write_note(place, id, NOTE_PATH, path);

    snprintf(text, sizeof text, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64, terms->system,
             terms->first, terms->last, terms->file, (uint64_t)terms->mtime_ns);
    if (!error && hidden)
        error = kept_write_note(place, id, NOTE_HIDDEN, hidden);
    return error ? error : kept_write_note(place, id, NOTE_TERMS, text);
}

void kept_remove_notes(struct kept_place place, uint64_t id)
{
    kept_remove_note(place, id, NOTE_TERMS);
    kept_remove_note(place, id, NOTE_HIDDEN);
    kept_remove_note(place, id, NOTE_PATH);
}

int kept_note_landed(struct kept_place place, uint64_t system, uint64_t round)
{
    char text[32];

    snprintf(text, sizeof text, "%" PRIx64, round);
    return kept_write_note(place, system, NOTE_LANDED, text);
}

bool kept_parse_terms(const char *text, struct kept_terms *terms)
{
    uint64_t numbers[5];

    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        char *end;

        numbers[i] = strtoull(text, &end, 16);
        if (end == text)
            return false;
        text = end;
    }
    *terms = (struct kept_terms){numbers[0], numbers[1], numbers[2], numbers[3], (int64_t)numbers[4]};
    return *text == '\0';
}

uint64_t kept_device_of(const char *folder)
{
    struct stat status;

    return direct_stat(AT_FDCWD, folder, &status, 0) == 0 && access(folder, W_OK) == 0 ? status.st_dev
                                                                                       : UINT64_MAX;
}

bool kept_is_temporary(const char *path)
{
    char folder[PATH_MAX];
    struct stat status;

    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
    return direct_stat(AT_FDCWD, folder, &status, 0) == 0 && status.st_mode & S_ISVTX;
}

static bool name_below(const struct kept_search *search, const char *top, char hidden[PATH_MAX])
{
    return snprintf(hidden, PATH_MAX, "%s" HIDDEN_FOLDER "%016" PRIx64 "/%" PRIx64, top, search->place.run,
                    search->id) < PATH_MAX - (int)sizeof KEPT_UNFINISHED;
}

/* The highest folder that takes the link is one that the program cannot remove, so its rmdir never notices.
 * A lower one serves where project quotas forbid links between folders. */
bool kept_choose(const struct kept_search *search, unsigned nth, char hidden[PATH_MAX])
{
    const char *path = search->path;
    char folder[PATH_MAX];

    if (search->state_is_near && nth-- == 0)
        return name_below(search, search->place.state_dir, hidden);
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (kept_device_of(slash == path ? "/" : folder) == search->device && nth-- == 0)
            return name_below(search, folder, hidden);
    }
    return false;
}

/* Links the file `fd` to `name`, or with -1 creates that. The folder is private, because the file may have
 * relied on its own folders to keep others out. */
static int make_hidden(const char *name, int fd, uint32_t permissions)
{
    char self[FILE_LINK_PATH_MAX];
    char folder[PATH_MAX];
    int result = -ENOENT;

    file_link_path(fd, self);
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(name, '/') - name), name);
    for (int tries = 0; result == -ENOENT && tries < TRIES; tries++) {
        result = mkdir(folder, 0700) != 0 && errno != EEXIST ? -errno : folder_check_private(folder);
        if (result == 0)
            result = fd >= 0 ? direct_link(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW)
                             : direct_open(AT_FDCWD, name, O_RDONLY | O_CREAT | O_EXCL, permissions);
    }
    if (result < 0)
        rmdir(folder);
    return result;
}

int kept_link(int fd, const char *hidden)
{
    return make_hidden(hidden, fd, 0);
}

static void name_unfinished(const char *hidden, char name[PATH_MAX])
{
    snprintf(name, PATH_MAX, "%.*s" KEPT_UNFINISHED, PATH_MAX - (int)sizeof KEPT_UNFINISHED, hidden);
}

int kept_open_unfinished(const char *hidden, bool creates, uint32_t permissions)
{
    char name[PATH_MAX];

    name_unfinished(hidden, name);
    return creates ? make_hidden(name, -1, permissions | S_IRUSR)
                   : direct_open(AT_FDCWD, name, O_RDONLY | O_NOFOLLOW, 0);
}

int kept_finish(const char *hidden)
{
    char name[PATH_MAX];

    name_unfinished(hidden, name);
    return direct_rename(AT_FDCWD, name, AT_FDCWD, hidden, 0);
}

/* The name may come from a note, which must not be able to make us delete just any file. */
void kept_unlink(const char *hidden)
{
    char name[PATH_MAX];

    if (!strstr(hidden, HIDDEN_FOLDER))
        return;
    name_unfinished(hidden, name);
    if (direct_unlink(AT_FDCWD, hidden, 0) != 0)
        direct_unlink(AT_FDCWD, name, 0);
    remove_parent(name);
}
