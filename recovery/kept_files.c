#include "recovery/kept_files.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/folders.h"
#include "common/kept.h"
#include "flush/target.h"

#include <dirent.h>
#include <stdio.h>

#define NAMES_TRIED 100

struct version {
    uint64_t id;
    struct kept_terms terms;
    bool has_landed; /* It is part of the last checkpoint that has landed. */
};

/* Closes `target`, which may be a -errno. */
static int copy_with_time(int target, int fd, uint64_t size, int64_t mtime_ns)
{
    int error = target < 0 ? target : target_copy_from(target, fd, size);

    error = error ? error : target_complete(target, size, &(struct file_time){1, mtime_ns});
    if (target >= 0)
        close(target);
    return error;
}

static int copy_to_hidden(int fd, const struct disk_state *disk, const char *hidden)
{
    const int made = kept_open_unfinished(hidden, true, disk->mode & 0777);

    if (made < 0)
        return made;
    const int error = copy_with_time(target_open_in_place(made, false), fd, disk->size, disk->mtime_ns);
    close(made);
    return error ? error : kept_finish(hidden);
}

/* No link leads from one mount to another, even of the same file system. */
static int copy_from_hidden(const char *hidden, const struct stat *file, const char *path)
{
    char partial[PATH_MAX];

    if (access(path, F_OK) == 0)
        return -EEXIST;
    const int fd = direct_open(AT_FDCWD, hidden, O_PATH | O_NOFOLLOW, 0);
    if (fd < 0)
        return fd;
    target_name_beside(partial, path, 0, file->st_ino, PARTIAL_SUFFIX);
    int error = copy_with_time(target_create(partial, file->st_mode & 0777), fd, (uint64_t)file->st_size,
                               time_to_ns(file->st_mtim));
    close(fd);
    error = error ? error : target_name(partial, path, false);
    if (error)
        direct_unlink(AT_FDCWD, partial, 0);
    return error;
}

void kept_save_intact(const char *state_dir, int fd, const char *path, const struct mark *mark)
{
    const struct kept_place place = {state_dir, mark->run, KEPT_FORMAT};
    struct file_facts facts;
    char hidden[PATH_MAX];

    if (kept_read_note(place, mark->file, NOTE_SAVED, hidden)) {
        if (access(hidden, F_OK) == 0)
            return;
        kept_unlink(hidden);
    }
    if (file_examine(fd, &facts) != 0)
        return;
    const struct kept_search search = {place, mark->file, path, facts.device,
                                       kept_device_of(state_dir) == facts.device};
    for (unsigned nth = 0; kept_choose(&search, nth, hidden); nth++) {
        if (kept_write_note(place, mark->file, NOTE_SAVED, hidden) != 0 ||
            copy_to_hidden(fd, &facts.disk, hidden) == 0)
            return;
        kept_unlink(hidden);
    }
}

static bool is_same_file(const char *path, const struct stat *file)
{
    struct stat status;

    return direct_stat(AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

/* The version does not get its old name back: the program meant to be rid of it, and it may be a lock file
 * and no checkpoint. */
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
        /* A copy needs no hard links, and the file system may have none. */
        if (error == -EPERM || error == -ENOTSUP)
            error = access(path, F_OK) == 0 ? -EEXIST : direct_rename(AT_FDCWD, hidden, AT_FDCWD, path, 0);
        if (error == -EXDEV)
            error = copy_from_hidden(hidden, file, path);
    }
    return error;
}

/* False if it is not there any more. Its own file may be whole under its own name. */
static bool find_copy_of_intact(struct kept_place place, const struct version *version, const char *path,
                                char hidden[PATH_MAX])
{
    const int fd = direct_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);
    struct disk_state disk;
    struct mark mark;

    if (fd >= 0 && mark_read(fd, &mark) == 0 && mark.run == place.run && mark.file == version->terms.file &&
        mark.state == MARK_INTACT && file_describe(fd, NULL, &disk) == 0 &&
        disk.mtime_ns == version->terms.mtime_ns)
        kept_save_intact(place.state_dir, fd, path, &mark);
    if (fd >= 0)
        close(fd);
    return kept_read_note(place, version->terms.file, NOTE_SAVED, hidden);
}

/* -ENOENT if it is gone, or not whole. A file that was deleted while it was being rewritten may still have
 * the mark that says that it is intact. */
static int check_hidden(const char *hidden, struct stat *file)
{
    const int fd = direct_open(AT_FDCWD, hidden, O_PATH | O_NOFOLLOW, 0);
    struct mark mark;

    if (fd < 0)
        return fd;
    int error = direct_fstat(fd, file);
    const int marked = error ? -ENODATA : mark_read(fd, &mark);
    if (marked != -ENODATA)
        error = marked ? marked : mark.state == MARK_INTACT ? mark_remove(fd, NULL) : -ENOENT;
    close(fd);
    return error;
}

/* Returns whether its hidden name can go. */
static bool bring_back(struct kept_place place, const struct version *version)
{
    char hidden[PATH_MAX];
    char old[PATH_MAX];
    char path[PATH_MAX];
    struct stat file = {0};

    if (!kept_read_note(place, version->id, NOTE_PATH, old))
        return false;
    if (!kept_read_note(place, version->id, NOTE_HIDDEN, hidden) &&
        !find_copy_of_intact(place, version, old, hidden))
        return true;
    if (direct_stat(AT_FDCWD, hidden, &file, AT_SYMLINK_NOFOLLOW) == 0 && is_same_file(old, &file))
        return true; /* The deletion never happened. */
    int error = check_hidden(hidden, &file);
    if (error == -ENOENT)
        return true;
    error = error ? error : link_beside(hidden, &file, old, path);
    if (error)
        log_warning("%s was deleted or rewritten before newer files had reached the disk, and cannot be put "
                    "back: %s.\n           It is at %s.",
                    old, error_text(error), hidden);
    else
        log_warning("%s was deleted or rewritten before newer files had reached the disk.\n"
                    "           It is back, as %s.",
                    old, path);
    return !error;
}

/* Of two that had one path, the older belongs to the checkpoint. */
static int oldest_first(const void *left, const void *right)
{
    const int64_t a = ((const struct version *)left)->terms.mtime_ns;
    const int64_t b = ((const struct version *)right)->terms.mtime_ns;

    return (a > b) - (a < b);
}

static struct version read_version(struct kept_place place, uint64_t id)
{
    struct version version = {.id = id, .has_landed = place.format == 1};
    char text[PATH_MAX];

    if (kept_read_note(place, id, NOTE_TERMS, text) && kept_parse_terms(text, &version.terms)) {
        const uint64_t landed =
            kept_read_note(place, version.terms.system, NOTE_LANDED, text) ? strtoull(text, NULL, 16) : 0;
        version.has_landed = version.terms.first <= landed && landed <= version.terms.last;
    }
    return version;
}

static bool lacks_successor(struct kept_place place, uint64_t id, enum successors successors)
{
    char path[PATH_MAX];
    struct mark mark;
    enum flaw flaw = FLAW_NONE;
    const int fd = kept_read_note(place, id, NOTE_PATH, path) ? direct_open(AT_FDCWD, path, O_PATH, 0) : -1;

    if (fd >= 0) {
        mark_read_with_flaw(fd, &mark, &flaw);
        close(fd);
    }
    return fd == -ENOENT ? successors == SUCCESSORS_UNSEEN : flaw == FLAW_UNCLOSED && mark.run == place.run;
}

static void drop(struct kept_place place, uint64_t number, const char *kind)
{
    char hidden[PATH_MAX];

    if (kept_read_note(place, number, kind, hidden))
        kept_unlink(hidden);
}

/* This comes only once all else is done, so that a recovery can be killed and repeated. */
static void remove_other_notes(struct kept_place place, DIR *notes)
{
    for (const struct dirent *entry; (entry = readdir(notes));) {
        char *kind;
        const uint64_t number = strtoull(entry->d_name, &kind, 16);

        if (kind == entry->d_name || *kind++ != '.')
            continue;
        if (strcmp(kind, NOTE_SAVED) == 0)
            drop(place, number, kind);
        kept_remove_note(place, number, kind);
    }
}

static void resolve(struct kept_place place, enum successors successors)
{
    bool successors_arrived = successors != SUCCESSORS_LOST;
    struct version *versions = NULL;
    size_t count = 0;
    bool is_done = true;
    char folder[PATH_MAX];
    DIR *notes = kept_notes_folder(place, folder) ? NULL : opendir(folder);

    if (!notes)
        return;
    for (const struct dirent *entry; (entry = readdir(notes));) {
        char *kind;
        const uint64_t id = strtoull(entry->d_name, &kind, 16);

        if (strcmp(kind, "." NOTE_PATH) == 0)
            APPEND(versions, count, read_version(place, id));
    }
    closedir(notes);
    for (size_t i = 0; successors_arrived && i < count; i++)
        successors_arrived = !versions[i].has_landed || !lacks_successor(place, versions[i].id, successors);
    if (count > 0)
        qsort(versions, count, sizeof *versions, oldest_first);
    for (size_t i = 0; i < count; i++) {
        if (!successors_arrived && versions[i].has_landed && !bring_back(place, &versions[i])) {
            is_done = false;
            continue;
        }
        drop(place, versions[i].id, NOTE_HIDDEN);
        kept_remove_notes(place, versions[i].id);
    }
    free(versions);
    notes = is_done ? opendir(folder) : NULL;
    if (notes) {
        remove_other_notes(place, notes);
        closedir(notes);
    }
}

void kept_resolve(const char *state_dir, uint64_t run, enum successors successors)
{
    for (int format = 1; format <= KEPT_FORMAT; format++)
        resolve((struct kept_place){state_dir, run, format}, successors);
}
