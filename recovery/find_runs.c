/* Finds the runs that may need recovery: on this node, and on the boards. */
#include "recovery/recovery.h"

#include "common/folders.h"
#include "recovery/remains.h"

#include <dirent.h>

static void add_run(struct found_run **runs, size_t *count, struct found_run found)
{
    for (size_t i = 0; i < *count; i++) {
        if ((*runs)[i].run == found.run)
            return;
    }
    APPEND(*runs, *count, found);
}

static bool has_station_here(const struct board *board)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct station *stations = NULL;
    size_t count = 0;
    bool found = false;

    gethostname(host, sizeof host);
    board_read_manifest(board, &stations, &count);
    for (size_t i = 0; i < count; i++)
        found |= strcmp(stations[i].host, host) == 0;
    free(stations);
    return found;
}

size_t recovery_find_runs(const struct settings *settings, struct found_run **runs)
{
    struct remains remains = {0};
    struct board board = board_of(settings->state_dir, 0);
    size_t count = 0;

    *runs = NULL;
    remains_add_run_dir(&remains, settings->run_dir);
    for (size_t i = 0; i < remains.count; i++)
        add_run(runs, &count, (struct found_run){remains.all[i].run, true});
    remains_free(&remains);

    *strrchr(board.path, '/') = '\0';
    DIR *boards = opendir(board.path);
    for (const struct dirent *entry; boards && (entry = readdir(boards));) {
        uint64_t run = strtoull(entry->d_name, NULL, 16);
        board = board_of(settings->state_dir, run);
        if (run != 0 && strstr(entry->d_name, BOARD_OVER)) {
            char over[PATH_MAX];
            snprintf(over, sizeof over, "%s" BOARD_OVER, board.path);
            remove_flat_folder(over);
        } else if (run != 0 && board_has(&board, -1, "manifest")) {
            add_run(runs, &count, (struct found_run){run, has_station_here(&board)});
        }
    }
    if (boards)
        closedir(boards);
    return count;
}
