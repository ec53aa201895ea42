/* What a read or a write moves. */
#pragma once

#include <stdint.h>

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
