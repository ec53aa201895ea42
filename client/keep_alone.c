#include "client/keep_alone.h"

#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/instance.h"
#include "common/kept.h"
#include "recovery/board.h"
#include "store/names.h"

#include <dirent.h>
#include <stdio.h>

static bool has_posting(const char *state_dir, uint64_t run, const char *name)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, BOARD_FOLDER "/%s", state_dir, run, name);
    return access(path, F_OK) == 0;
}

bool run_has_roster(const char *state_dir, uint64_t run)
{
    return has_posting(state_dir, run, BOARD_ROSTER);
}

/* Finds a run that has left a catalog on this node and is not finished. Returns 0 if there is none. */
static uint64_t find_dead_run(const struct settings *settings)
{
    char path[PATH_MAX];
    DIR *folder = instance_folder(settings, false, path) == 0 ? opendir(path) : NULL;
    uint64_t found = 0;
    uint64_t run;
    int rank;

    for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        if (run_file_parse(entry->d_name, RUN_CATALOG, &run, &rank) &&
            run_has_roster(settings->state_dir, run) &&
            !has_posting(settings->state_dir, run, BOARD_FINISHED))
            found = run;
    }
    if (folder)
        closedir(folder);
    return found;
}

void keep_alone(const struct settings *settings, int fd)
{
    const struct kept_place place = {settings->state_dir,
                                     settings->keep_previous ? find_dead_run(settings) : 0, KEPT_FORMAT};
    struct file_facts facts;
    char path[PATH_MAX];
    char hidden[PATH_MAX];

    if (place.run == 0 || file_examine(fd, &facts) != 0 || facts.disk.links != 1 || facts.disk.size == 0 ||
        file_current_path(fd, path) != 0 || kept_is_temporary(path))
        return;
    /* No server's id has the highest bit. */
    const struct kept_search search = {place, (facts.key.inode ^ facts.key.system) | 1ULL << 63, path,
                                       facts.device, kept_device_of(settings->state_dir) == facts.device};
    const struct kept_terms terms = {facts.key.system, 0, UINT64_MAX, 0, facts.disk.mtime_ns};
    for (unsigned nth = 0; kept_choose(&search, nth, hidden); nth++) {
        if (kept_note(place, search.id, path, hidden, &terms) != 0)
            return;
        const int error = kept_link(fd, hidden);
        if (!error || error == -EEXIST)
            return;
    }
}
