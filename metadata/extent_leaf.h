/* A leaf of an extent map: a sorted run of extents, which a pager may pack, and then move out of memory.
 * Private to the map and the pager. */
#pragma once

#include "metadata/packed_extents.h"

#define LEAF_EXTENTS 128

struct leaf {
    struct extent *extents; /* At most one of these two is set. */
    struct packed_extents *packed;
    uint64_t end;      /* Where the last extent ends. */
    uint64_t page;     /* Its key in the store; 0 if it was never there. */
    struct leaf *prev; /* The pager lists packed and plain leaves apart, least recently used first. */
    struct leaf *next;
    uint16_t count;
    uint16_t capacity;
    uint16_t pins;
    uint8_t found; /* The place that the last search ended at. Only a hint. */
    bool changed;  /* It has changed since it was stored. */
};

/* `pager` may be NULL throughout. A new leaf is empty and not pinned. */
struct leaf *leaf_create(struct extent_pager *pager, size_t capacity);
void leaf_destroy(struct extent_pager *pager, struct leaf *leaf);

/* Brings the extents into memory, and keeps them there until `leaf_unpin`. Unless they are `to_change`, they
 * may stay packed. */
int leaf_pin(struct extent_pager *pager, struct leaf *leaf, bool to_change);

static inline struct extent leaf_extent(const struct leaf *leaf, size_t index)
{
    return leaf->packed ? packed_extent(leaf->packed, index) : leaf->extents[index];
}

static inline uint64_t leaf_offset(const struct leaf *leaf, size_t index)
{
    return leaf->packed ? packed_field(leaf->packed, index, PACKED_OFFSET) : leaf->extents[index].offset;
}

static inline void leaf_unpin(struct leaf *leaf)
{
    leaf->pins--;
}

/* Makes room for `count` extents, at most LEAF_EXTENTS, in a leaf that has its `extents`. */
int leaf_reserve(struct extent_pager *pager, struct leaf *leaf, size_t count);
