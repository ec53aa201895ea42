/* What a read or a write moves. */
#pragma once

#include "common/range.h"

/* `count` runs of `length` bytes. Run i is at `offset + i * stride` in the file, and at
 * `memory + i * memory_stride` in the process. With a count of 1 the strides are ignored; else `stride` is at
 * least `length`. A regular pattern is far cheaper as one piece than as many. */
struct piece {
    uint64_t offset;
    uint64_t length;
    char *memory;
    uint64_t count;
    uint64_t stride;
    int64_t memory_stride;
};

/* What is left of `runs` after its first `done` bytes, as far as one piece of at most `limit` bytes can
 * describe it. */
static inline struct piece piece_front(const struct piece *runs, uint64_t done, uint64_t limit)
{
    const uint64_t run = done < runs->length ? 0 : done / runs->length;
    const uint64_t skip = done - run * runs->length;
    struct piece part = *runs;

    part.offset += run * runs->stride + skip;
    part.memory += (int64_t)run * runs->memory_stride + (int64_t)skip;
    part.length = min_u64(runs->length - skip, limit);
    part.count =
        part.length == runs->length && runs->count > 1 ? min_u64(runs->count - run, limit / runs->length) : 1;
    return part;
}
