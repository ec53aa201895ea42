#include "recovery/find_runs.h"

#include "common/folders.h"
#include "recovery/leftovers.h"

#include <dirent.h>
#include <stdio.h>

static void add_run(struct found_run **runs, size_t *count, struct found_run found)
{
    for (size_t i = 0; i < *count; i++) {
        if ((*runs)[i].run == found.run)
            return;
    }
    APPEND(*runs, *count, found);
}

static bool had_server_here(const struct board *board)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct roster_entry *roster = NULL;
    size_t count = 0;
    bool found = false;

    gethostname(host, sizeof host);
    board_read_roster(board, &roster, &count, &(uint64_t){0});
    for (size_t i = 0; i < count; i++)
        found |= strcmp(roster[i].host, host) == 0;
    free(roster);
    return found;
}

int recovery_find_runs(const struct settings *settings, struct found_run **runs, size_t *count)
{
    struct leftovers leftovers = {0};
    struct board board = board_of(settings->state_dir, 0);

    *runs = NULL;
    *count = 0;
    leftovers_add_run_dir(&leftovers, settings->run_dir);
    for (size_t i = 0; i < leftovers.count; i++)
        add_run(runs, count, (struct found_run){leftovers.all[i].run, true});
    int error = leftovers.error;
    leftovers_free(&leftovers);

    *strrchr(board.path, '/') = '\0';
    DIR *boards = opendir(board.path);
    if (!boards && errno != ENOENT && errno != ENOTDIR)
        error = explain(-errno, "cannot read %s: %s", board.path, error_text(-errno));
    for (const struct dirent *entry; boards && (entry = readdir(boards));) {
        uint64_t run = strtoull(entry->d_name, NULL, 16);
        board = board_of(settings->state_dir, run);
        if (run != 0 && strstr(entry->d_name, BOARD_OVER)) {
            char over[PATH_MAX];
            snprintf(over, sizeof over, "%s" BOARD_OVER, board.path);
            remove_flat_folder(over);
        } else if (run != 0 && board_has(&board, POSTING_ROSTER, 0) != 0) {
            add_run(runs, count, (struct found_run){run, had_server_here(&board)});
        }
    }
    if (boards)
        closedir(boards);
    return error;
}
