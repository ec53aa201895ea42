/* A block: a stretch of a file that is gathered in memory, and then written in large aligned pieces, past the
 * page cache where that pays. */
#pragma once

#include "common/range.h"

#include <stddef.h>

#define FLUSH_BLOCK_BYTES (4 * MIB)
#define FLUSH_ALIGNMENT 4096

#define MOST_SHORTCUTS 64

/* Whole pages of a run that are written from where they lie, and not from the block. */
struct flush_shortcut {
    struct range range;
    const char *bytes;
};

/* Only the runs of a block are written, and not the gaps between them. */
struct flush_block {
    char *bytes;
    uint64_t room;
    struct range range; /* Its start is aligned, and is that of `bytes`. */
    struct range *runs;
    size_t run_count;
    struct flush_shortcut *shortcuts; /* In the order of the file. */
    size_t shortcut_count;
};

/* Gives an empty block room for `bytes`. */
void flush_block_allocate(struct flush_block *block, uint64_t bytes);
void flush_block_free(struct flush_block *block);

/* Where the bytes of `range`, which lies in the block's, are to be put. */
static inline char *flush_block_at(const struct flush_block *block, struct range range)
{
    return block->bytes + (range.start - block->range.start);
}

/* Adds `range` to the bytes that will be written. Runs may come in any order, but must not overlap. */
void flush_block_add_run(struct flush_block *block, struct range range);

/* `bytes` are those of `run`, which has been added. Makes a shortcut of as many as are worth it, and returns
 * their range, which may be empty. The caller puts only the others into the block, and keeps these unchanged
 * until the block has been written. */
struct range flush_block_add_shortcut(struct flush_block *block, struct range run, const char *bytes);

/* Sorts the runs and joins those that touch. Returns how many bytes they have in all. */
uint64_t flush_block_tidy(struct flush_block *block);

/* Writes a tidy block, and no byte between its runs. `direct` is the same file with O_DIRECT, or negative.
 * Blocks, and any thread may call it. */
int flush_block_write(const struct flush_block *block, int fd, int direct);
