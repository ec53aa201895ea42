/* Which bytes of a file live where. The higher stamp wins, in whatever order extents arrive.
 * Not thread-safe: each map belongs to one thread. Needs libc only. */
#pragma once

#include "common/range.h"

#include <stddef.h>

/* The address of an extent whose bytes only its server can find. It stays the same when the extent is cut,
 * and two such extents count as neighbours in the log. */
#define ADDRESS_NONE UINT64_MAX

/* Addresses from here on stand for a chunk that another server has lent to the one that the stamp names. */
#define ADDRESS_LOANED ((uint64_t)1 << 62)

struct extent {
    uint64_t offset;
    uint64_t length;
    uint64_t address; /* Virtual address of the first byte, at the server that the stamp names. */
    uint64_t stamp;   /* 0 in a hole. */
};

static inline uint64_t extent_end(const struct extent *extent)
{
    return extent->offset + extent->length;
}

static inline struct range extent_range(const struct extent *extent)
{
    return (struct range){extent->offset, extent_end(extent)};
}

/* The part of `extent` in `range`. They must overlap. */
static inline struct extent extent_cut(const struct extent *extent, struct range range)
{
    range = range_intersect(range, extent_range(extent));
    uint64_t skipped = extent->address == ADDRESS_NONE ? 0 : range.start - extent->offset;
    return (struct extent){range.start, range.end - range.start, extent->address + skipped, extent->stamp};
}

struct extent_map;

/* Keeps the leaves of many maps within one memory budget, and the rest in a store. See extent_pager.h. */
struct extent_pager;

/* Told of every piece that leaves the map or loses on arrival, so that its space can be counted free. */
typedef void (*extent_release)(void *arg, const struct extent *piece);

/* `pager` and `release` may be NULL. Returns NULL when out of memory. An empty map costs under 128 bytes. */
struct extent_map *extent_map_create(struct extent_pager *pager, extent_release release, void *arg);

/* Releases every piece, and frees the map. Takes NULL. */
void extent_map_destroy(struct extent_map *map);

/* Where the stamps are equal, what is there stays. The new extent is merged, under its own stamp, with a
 * left neighbour from the same server that it continues in the file and in the log, within one lease range,
 * if that neighbour's stamp is above `merge_above`. Merging is right only when no extent with a stamp between
 * the two can still arrive; pass UINT64_MAX otherwise.
 * After -ENOMEM or -EIO the call can be repeated, and no piece is released twice. -EINVAL for a stamp of 0 or
 * an end past OFFSET_LIMIT. */
int extent_map_put(struct extent_map *map, const struct extent *extent, uint64_t merge_above);

/* Removes what lies in `range` and has a stamp of at most `through`. */
int extent_map_erase(struct extent_map *map, struct range range, uint64_t through);

/* Gives a new address to `piece`, which a walk just showed. Stamps stay, and the old place is released. */
int extent_map_move(struct extent_map *map, const struct extent *piece, uint64_t address);

/* Must not change the map. */
typedef int (*extent_visitor)(void *arg, const struct extent *piece);

/* Calls `visit` for each piece of `range`, cut to it, in offset order, holes included.
 * Stops at the first non-zero return and passes it on. */
int extent_map_walk(struct extent_map *map, struct range range, extent_visitor visit, void *arg);

/* The first piece that a walk of `range`, which is not empty, would visit. */
int extent_map_first(struct extent_map *map, struct range range, struct extent *piece);

size_t extent_map_count(const struct extent_map *map);

/* Where the last extent ends; 0 if there is none. */
uint64_t extent_map_end(const struct extent_map *map);
