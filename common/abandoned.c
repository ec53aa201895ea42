#include "common/abandoned.h"

#include "common/folders.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void note_path(const char *state_dir, uint64_t run, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/abandoned-1/%016" PRIx64, state_dir, run);
}

void abandoned_note(const char *state_dir, uint64_t run)
{
    char path[PATH_MAX];

    note_path(state_dir, run, path);
    make_parents_of(path);
    mkdir(path, 0700);
}

bool run_is_abandoned(const char *state_dir, uint64_t run)
{
    char path[PATH_MAX];

    note_path(state_dir, run, path);
    return access(path, F_OK) == 0;
}
