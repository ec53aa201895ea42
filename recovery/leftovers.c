#include "recovery/leftovers.h"

#include "common/direct_calls.h"
#include "common/folders.h"
#include "common/instance.h"
#include "common/text.h"
#include "recovery/lock_holder.h"
#include "store/names.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/file.h>

/* The descriptor, locked, if nobody else has the lock; else -errno. */
static int take_if_free(const char *path, int how)
{
    struct stat status;
    int fd = direct_open(AT_FDCWD, path, O_RDONLY, 0);
    int error = fd < 0 ? fd : lock_at_once(fd, how);

    if (!error)
        error = direct_fstat(fd, &status);
    if (!error && status.st_nlink == 0)
        error = -ENOENT;
    if (error && fd >= 0)
        close(fd);
    return error ? error : fd;
}

static void remove_if_dead(const char *folder, const char *name)
{
    char path[PATH_MAX];
    char catalog[PATH_MAX];
    uint64_t run;
    int rank;
    bool is_pool = run_file_parse(name, RUN_POOL, &run, &rank);
    bool is_place = starts_with(name, "server") && strstr(name, ".lock");

    snprintf(path, sizeof path, "%s/%s", folder, name);
    int lock = is_pool || is_place ? take_if_free(path, is_pool ? LOCK_SH : LOCK_EX) : -1;
    if (lock < 0)
        return;
    if (is_place) {
        place_give_up(folder, (int)strtol(name + strlen("server"), NULL, 10), lock);
        return;
    }
    run_file_path(catalog, folder, run, rank, RUN_CATALOG);
    if (access(catalog, F_OK) != 0 && errno == ENOENT)
        direct_unlink(AT_FDCWD, path, 0);
    close(lock);
}

static int in_order(const void *left, const void *right)
{
    const struct leftover *a = left;
    const struct leftover *b = right;

    return a->run != b->run ? (a->run > b->run) - (a->run < b->run) : a->rank - b->rank;
}

static DIR *open_folder(struct leftovers *leftovers, const char *path)
{
    DIR *entries = opendir(path);

    if (!entries && errno != ENOENT && errno != ENOTDIR)
        leftovers->error = explain(-errno, "cannot read %s: %s", path, error_text(-errno));
    return entries;
}

void leftovers_add_folder(struct leftovers *leftovers, const char *folder)
{
    struct leftover found;

    /* Another user's folder of that name could make us write anything anywhere. */
    if (folder_check_private(folder) != 0)
        return;
    DIR *entries = open_folder(leftovers, folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (!run_file_parse(entry->d_name, RUN_CATALOG, &found.run, &found.rank)) {
            remove_if_dead(folder, entry->d_name);
        } else if (!leftovers->all ||
                   !bsearch(&found, leftovers->all, leftovers->count, sizeof found, in_order)) {
            found.folder = must_have(strdup(folder));
            APPEND(leftovers->all, leftovers->count, found);
            qsort(leftovers->all, leftovers->count, sizeof found, in_order);
        }
    }
    closedir(entries);
    rmdir(folder); /* It may be empty by now, or its last user may have been killed just before this step. */
}

void leftovers_add_run_dir(struct leftovers *leftovers, const char *run_dir)
{
    DIR *entries = open_folder(leftovers, run_dir);
    char folder[PATH_MAX];

    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        snprintf(folder, sizeof folder, "%s/%s", run_dir, entry->d_name);
        if (instance_folder_name_is_ours(entry->d_name))
            leftovers_add_folder(leftovers, folder);
    }
    closedir(entries);
}

void leftovers_free(struct leftovers *leftovers)
{
    for (size_t i = 0; i < leftovers->count; i++)
        free(leftovers->all[i].folder);
    free(leftovers->all);
}

bool leftover_is_alive(const struct leftover *leftover)
{
    char path[PATH_MAX];

    run_file_path(path, leftover->folder, leftover->run, leftover->rank, RUN_POOL);
    int lock = take_if_free(path, LOCK_SH);
    if (lock >= 0)
        close(lock);
    return lock == -ERR_IN_USE;
}

bool leftover_is_dying(const struct leftover *leftover)
{
    char path[PATH_MAX];

    run_file_path(path, leftover->folder, leftover->run, leftover->rank, RUN_POOL);
    return lock_holder_is_dying(path);
}

int leftover_load(const struct leftover *leftover, struct part *part)
{
    char path[PATH_MAX];
    char *bytes = NULL;
    size_t length = 0;

    run_file_path(path, leftover->folder, leftover->run, leftover->rank, RUN_CATALOG);
    int fd = direct_open(AT_FDCWD, path, O_RDWR, 0);
    if (fd < 0)
        return fd;
    *part = (struct part){.rank = leftover->rank,
                          .run = leftover->run,
                          .folder = must_have(strdup(leftover->folder)),
                          .file.fd = fd};
    int error = direct_result(flock(fd, LOCK_EX));
    if (!error)
        error = direct_result(access(path, F_OK));
    if (!error)
        error = read_whole_file(fd, &bytes, &length);
    if (!error)
        error = part_parse_catalog(part, bytes, length);
    part->file.length = part->parsed_length;
    part->takes_notes = !part->flaws;
    if (error)
        part_free(part);
    return error;
}

void leftover_drop_files(struct part *part)
{
    for (const struct noted_file *file = part->files; file; file = file->hh.next) {
        if (!file->dropped)
            part_note(part, &(struct catalog_entry){.kind = CATALOG_DROPPED, .file = file->id});
    }
}

/* The catalog names the other logs, so it goes after them. */
void leftover_remove(const struct part *part)
{
    struct leftovers none = {0};
    char path[PATH_MAX];

    for (enum tier tier = TIER_SSD; tier < TIER_COUNT; tier++) {
        if (part->logs[tier].path)
            direct_unlink(AT_FDCWD, part->logs[tier].path, 0);
    }
    for (size_t i = 0; i < part->borrower_count; i++) {
        char fresh[PATH_MAX + 8];

        catalog_copy_path(path, part->folder, part->run, part->rank, part->borrowers[i].rank);
        snprintf(fresh, sizeof fresh, "%s.new", path);
        direct_unlink(AT_FDCWD, path, 0);
        direct_unlink(AT_FDCWD, fresh, 0);
    }
    names_remove(part->folder, part->run, part->rank);
    if (part->index)
        remove_flat_folder(part->index);
    run_file_path(path, part->folder, part->run, part->rank, RUN_CATALOG ".new");
    direct_unlink(AT_FDCWD, path, 0);
    run_file_path(path, part->folder, part->run, part->rank, RUN_CATALOG);
    direct_unlink(AT_FDCWD, path, 0);
    leftovers_add_folder(&none, part->folder);
    leftovers_free(&none);
}
