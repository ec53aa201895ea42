/* Writes cached bytes to a target, block by block: it gathers the next while the last ones are being written.
 * On Lustre it goes through several stripes side by side, so that each of their OSTs has a block to write.
 * The servers and recovery both write through it, and differ only in their hosts. */
#pragma once

#include "flush/block.h"
#include "flush/plan.h"

/* Any of these may wait. */
struct writer_host {
    void *arg;

    /* Puts the dirty bytes of `range` into the block, as runs. It may stop early, and then lowers the end of
     * the block's range, but not to the start of `range`. An error ends the writing. */
    int (*gather)(void *arg, struct range range, struct flush_block *block);

    /* An offset, at least `offset`, before which there are no more dirty bytes. */
    uint64_t (*next_dirty)(void *arg, uint64_t offset);

    /* Has `work`, which blocks and writes `bytes`, done now or on another thread. Returns what `end` takes.
     */
    void *(*begin)(void *arg, int (*work)(void *job), void *job, uint64_t bytes);

    /* Returns the result of that work, once it is done. */
    int (*end)(void *arg, void *begun);

    /* The bytes of the block's shortcuts are no longer needed. May be NULL if `gather` makes none. */
    void (*release)(void *arg, const struct flush_block *block);
};

struct writer_task {
    struct range range;
    /* If there is a plan, only the units of `range` that it gives to `place` are written. */
    const struct flush_plan *plan;
    uint32_t place;
    /* The cap in bytes a second, or 0. Blocks are made small enough to flow evenly under it. */
    uint64_t rate;
    /* On Lustre, these are the stripe size and the number of OSTs over which the bytes to write are spread.
     * Elsewhere they are 0. */
    uint64_t stripe;
    uint32_t osts;
    int *descriptors; /* Unless it is NULL, the work keeps here the two that it writes through, or -1. */
};

/* Writes through descriptors of its own, and syncs. `file` is the target, open in any way. */
int writer_write_body(const struct writer_host *host, const struct writer_task *task, int file);

/* Writes the short end of a file through `target`, which the caller then completes. */
int writer_write_end(const struct writer_host *host, const struct writer_task *task, int target);
