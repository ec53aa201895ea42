/* Finds the leaf of an extent map that covers an offset. The leaves divide all offsets among them, in a tree
 * of two levels. Private to the map. */
#pragma once

#include "common/range.h"

#include <stddef.h>

struct leaf;
struct index_node;

/* All zeros is an empty index. */
struct leaf_index {
    struct index_node *root;

    /* The leaf last found and the offsets that it covers, which are none after a change. */
    struct leaf *leaf;
    struct range covered;
};

void leaf_index_search(struct leaf_index *index, uint64_t offset);

/* Also sets `covered`. The index is not empty, and `offset` is below UINT64_MAX. */
static inline struct leaf *leaf_index_find(struct leaf_index *index, uint64_t offset)
{
    if (offset < index->covered.start || offset >= index->covered.end)
        leaf_index_search(index, offset);
    return index->leaf;
}

/* NULL if the index is empty. */
struct leaf *leaf_index_last(const struct leaf_index *index);

/* Gives `leaf` the offsets from `start` on of the leaf that covers it. The first leaf starts at 0. */
int leaf_index_insert(struct leaf_index *index, uint64_t start, struct leaf *leaf);

/* Takes out the leaf that covers `offset`. Its offsets go to the leaf before, or else to the one after. */
void leaf_index_remove(struct leaf_index *index, uint64_t offset);
