/* Finds what a sealed chunk still holds of its files, so that it can be moved. */
#pragma once

#include "metadata/extent_map.h"
#include "server/runtime/server.h"

struct live_piece {
    uint64_t file;
    struct extent piece;
};

/* Starts out zeroed. The caller frees `all`. */
struct live_pieces {
    struct live_piece *all; /* In the order of their records. */
    size_t count;
};

/* The chunk at `address` is pinned. Outside DRAM it is read into `buffer`, which has a chunk's size. Waits.
 */
int live_pieces_find(struct server *server, uint64_t address, char *buffer, struct live_pieces *live);
