/* The extent cache tells a process where the bytes in one window of a file lie. It is filled by one lookup at
 * the server, and kept current by replaying the rings of this node's writers. The client's read lock covers
 * it. */
#pragma once

#include "metadata/extent_map.h"

#include <stdbool.h>

struct client_file;
struct open_reply;

/* Starts out zeroed. */
struct extent_cache {
    struct range window;
    struct extent *extents;
    size_t count;
    size_t cursor;            /* The extent that was last found. */
    struct extent_map *newer; /* What this node has written since the lookup. */
    uint64_t *positions;      /* For each ring, how far it has been replayed into `newer`. */
    uint32_t position_count;
    uint64_t fence;
    uint64_t version;
    uint64_t invalidations;
    uint64_t reuses;  /* A chunk freed after this value of `control.reuses` may hold other bytes by now. */
    uint64_t lookups; /* How many lookups were made so far. */
    uint64_t finds;   /* Calls of `extent_cache_find` since the last lookup. */
    uint32_t limit;   /* Extents to ask for. */
    bool dense;       /* Too many extents to take in all at once. */
};

/* Starts the extent cache from the lookup that came with an open's reply, if any did. Frees or keeps
 * `tail`. */
void extent_cache_adopt(struct extent_cache *cache, const struct open_reply *opened, void *tail,
                        size_t length);

/* Brings the extent cache up to date with every write that has returned. Call it before each read. */
void extent_cache_refresh(struct client_file *file);

/* The extent, or with stamp 0 the hole, that starts at `range.start`; no longer than `range`. */
int extent_cache_find(struct client_file *file, struct range range, struct extent *found);

void extent_cache_release(struct extent_cache *cache);
