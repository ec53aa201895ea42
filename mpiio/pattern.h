/* Where a datatype's bytes lie, as a short list of regular runs. No MPI and no I/O. */
#pragma once

#include "common/piece.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `count` blocks of `length` bytes. Block i starts at `offset + i * stride`. */
struct run {
    int64_t offset;
    uint64_t length;
    uint64_t count;
    int64_t stride;
    uint64_t before; /* Bytes in the pattern's earlier runs. */
};

/* One item. Item n has the same runs, `n * extent` further on. All zeros is an empty pattern. */
struct pattern {
    struct run *runs;
    size_t count;
    size_t capacity;
    uint64_t size;
    uint64_t blocks;
    int64_t extent;
    bool incomplete; /* Memory ran out while it was built. */
};

extern const struct pattern byte_pattern;

void pattern_add_block(struct pattern *pattern, int64_t offset, uint64_t length);

/* Appends `count` copies of `part`, the first at `offset`. */
void pattern_repeat(struct pattern *pattern, const struct pattern *part, int64_t offset, uint64_t count,
                    int64_t stride);

/* Frees the runs, and leaves the pattern empty. */
void pattern_clear(struct pattern *pattern);

/* Whether items follow each other from offset 0 with no gap. */
static inline bool pattern_is_dense(const struct pattern *pattern)
{
    return pattern->blocks == 1 && pattern->runs[0].offset == 0 && pattern->extent == (int64_t)pattern->size;
}

enum pattern_order { ORDER_ASCENDING, ORDER_OVERLAPPING, ORDER_DESCENDING, ORDER_NEGATIVE };

/* The worst way in which the blocks of one item fail to ascend. */
enum pattern_order pattern_order(const struct pattern *pattern);

/* A position counts the data bytes of item after item. These need a pattern that is not empty. */

int64_t pattern_offset(const struct pattern *pattern, uint64_t position);

/* The first position whose offset is at least `offset`. The pattern must ascend. */
uint64_t pattern_position(const struct pattern *pattern, int64_t offset);

struct cursor {
    const struct pattern *pattern;
    int64_t base; /* Added to each offset: a view's displacement, or a buffer's address. */
    uint64_t position;
    size_t run; /* Where to look first. */
};

/* Pairs the next `*bytes` bytes of the two cursors, in at most `capacity` pieces, and returns their number.
 * Moves the cursors, and lowers `*bytes`, by what those pieces hold. */
size_t pattern_pair(struct cursor *file, struct cursor *memory, uint64_t *bytes, struct piece *pieces,
                    size_t capacity);

/* The next regular run of at most `bytes`. Moves the cursor past it. */
struct run pattern_take(struct cursor *cursor, uint64_t bytes);

/* Copy the cursor's next `bytes` to or from a packed buffer, and move it. */
void pattern_gather(struct cursor *memory, char *packed, uint64_t bytes);
void pattern_scatter(struct cursor *memory, const char *packed, uint64_t bytes);
