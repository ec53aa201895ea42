/* A run's board: its folder on storage that all nodes share, STATE_DIR/runs/RUN. The servers post their
 * roster there, and in a recovery the nodes tell each other there what they have and what they have done. A
 * node that does not see a posting yet only waits longer. See docs/formats.md. */
#pragma once

#include "common/file_system.h"

#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BOARD_FORMAT 3
#define BOARD_FOLDER "%s/runs/%016" PRIx64 /* It takes the state folder and the run. */
#define BOARD_ROSTER "manifest"
#define BOARD_FINISHED "finished"
#define BOARD_OVER ".over" /* Ends the name of a board that is being removed. */

struct board {
    char path[PATH_MAX - 64];
};

/* The first four are the whole run's. Each of the others is one server's. */
enum posting {
    POSTING_ROSTER,
    POSTING_FINISHED,
    POSTING_UNLOCKED,
    POSTING_SILENT,
    POSTING_SUMMARY,
    POSTING_DECISIONS,
    POSTING_REPLAYS,
    POSTING_GIVEN_UP,
    POSTING_REMOVED,
    POSTING_DRAFTS,
};

/* The roster has one for each server, in the order of their ranks. */
struct roster_entry {
    char host[72];
    char folder[1208]; /* The folder of its instance, on that host. */
};

struct board board_of(const char *state_dir, uint64_t run);

/* Puts a posting up in one step, or replaces it. */
int board_put(const struct board *board, enum posting kind, int rank, const void *bytes, size_t length);

/* The caller frees the bytes. -ENOENT if there is none; -ERR_DAMAGED; -ERR_LATER_FORMAT. */
int board_get(const struct board *board, enum posting kind, int rank, char **bytes, size_t *length);

/* 1 if it is there, 0 if it is not, or why that is not known. */
int board_has(const struct board *board, enum posting kind, int rank);

/* Makes the check of `board_get` on the whole content of a file. Returns the offset of the posting's bytes.
 */
int board_check(const char *stored, size_t length);

/* As `board_get`. */
int board_read_roster(const struct board *board, struct roster_entry **roster, size_t *count,
                      uint64_t *format);

/* Opens the roster for the lock of recovery/liveness.h. Returns the descriptor, or -errno. */
int board_open_roster(const struct board *board);

/* Has this node forget what it remembers of the board, as far as that can be done. */
enum coherence board_renew(const struct board *board);

/* Returns whether the roster is known to be gone. */
bool board_remove(const struct board *board);

/* Reads all of a file into memory that is aligned to 8, for the caller to free. */
int read_whole_file(int fd, char **bytes, size_t *length);
