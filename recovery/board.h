/* A run's board: its folder on storage that all nodes share, STATE_DIR/runs/RUN. The servers put their
 * manifest there, and in a recovery the nodes tell each other there what they have. See docs/formats.md. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BOARD_FORMAT 1
#define BOARD_OVER ".over" /* Ends the name of one that is being removed. */

struct board {
    char path[PATH_MAX - 64];
};

/* The manifest has one for each server, in the order of their ranks. */
struct station {
    char host[72];
    char folder[1208]; /* Of its instance, on that host. */
};

struct board board_of(const char *state_dir, uint64_t run);

/* Puts a notice up in one step, or replaces it. It is named "RANK.KIND", or with a negative rank "KIND". */
int board_put(const struct board *board, int rank, const char *kind, const void *bytes, size_t length);

/* The caller frees the bytes. -ENOENT if there is none, -EBADMSG for damage, -EPROTO for a later format. */
int board_get(const struct board *board, int rank, const char *kind, char **bytes, size_t *length);
bool board_has(const struct board *board, int rank, const char *kind);

/* The check of `board_get`, on the whole content of a file. Gives the offset of the bytes. */
int board_check(const char *stored, size_t length);

/* As `board_get`. */
int board_read_manifest(const struct board *board, struct station **stations, size_t *count);

/* Opens the manifest and locks it, where the file system has locks. Server 0 holds that lock as long as it
 * lives. Returns the descriptor, or -errno: -EWOULDBLOCK if another process has it. */
int board_lock(const struct board *board, bool shared);

void board_remove(const struct board *board);

/* All of a file, aligned to 8, for the caller to free. */
int read_whole_file(int fd, char **bytes, size_t *length);
