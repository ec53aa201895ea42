/* A run of extents in a fraction of their size. Each field is stored as its distance from the lowest in the
 * run, without the low zero bits that all share, in as few bytes as the largest needs. So any one extent can
 * be read without unpacking the others. */
#pragma once

#include "metadata/extent_map.h"

#include <endian.h>
#include <string.h>

enum packed_field { PACKED_OFFSET, PACKED_LENGTH, PACKED_ADDRESS, PACKED_STAMP, PACKED_FIELDS };

struct packed_extents {
    uint64_t lowest[PACKED_FIELDS];
    uint8_t shift[PACKED_FIELDS];
    uint8_t width[PACKED_FIELDS];
    uint8_t place[PACKED_FIELDS]; /* Where each field starts within a row. */
    uint32_t row_bytes;
    uint8_t rows[]; /* 8 spare bytes follow the rows, since each field is read as a whole word. */
};

/* `count` is at least 1. The caller frees the result, which is NULL when out of memory. */
struct packed_extents *extents_pack(const struct extent *extents, size_t count);

static inline size_t packed_bytes(size_t row_bytes, size_t count)
{
    return sizeof(struct packed_extents) + row_bytes * count + sizeof(uint64_t);
}

static inline uint64_t packed_field(const struct packed_extents *packed, size_t index,
                                    enum packed_field field)
{
    static const uint64_t masks[] = {
        0, 0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff, UINT64_MAX};
    uint64_t word;
    memcpy(&word, packed->rows + index * packed->row_bytes + packed->place[field], sizeof word);
    return packed->lowest[field] + ((le64toh(word) & masks[packed->width[field]]) << packed->shift[field]);
}

static inline struct extent packed_extent(const struct packed_extents *packed, size_t index)
{
    return (struct extent){
        packed_field(packed, index, PACKED_OFFSET), packed_field(packed, index, PACKED_LENGTH),
        packed_field(packed, index, PACKED_ADDRESS), packed_field(packed, index, PACKED_STAMP)};
}
