#include "metadata/packed_extents.h"

#include <stdlib.h>

static void fields_of(const struct extent *extent, uint64_t fields[PACKED_FIELDS])
{
    fields[PACKED_OFFSET] = extent->offset;
    fields[PACKED_LENGTH] = extent->length;
    fields[PACKED_ADDRESS] = extent->address;
    fields[PACKED_STAMP] = extent->stamp;
}

static struct packed_extents choose_form(const struct extent *extents, size_t count)
{
    struct packed_extents form = {0};
    uint64_t first[PACKED_FIELDS];
    uint64_t fields[PACKED_FIELDS];
    uint64_t highest[PACKED_FIELDS] = {0};
    uint64_t varying[PACKED_FIELDS] = {0};
    fields_of(extents, first);
    fields_of(extents, form.lowest);
    for (size_t i = 0; i < count; i++) {
        fields_of(&extents[i], fields);
        for (int field = 0; field < PACKED_FIELDS; field++) {
            form.lowest[field] = min_u64(form.lowest[field], fields[field]);
            highest[field] = max_u64(highest[field], fields[field]);
            varying[field] |= fields[field] ^ first[field];
        }
    }
    for (int field = 0; field < PACKED_FIELDS; field++) {
        form.shift[field] = varying[field] ? (uint8_t)__builtin_ctzll(varying[field]) : 0;
        for (uint64_t span = (highest[field] - form.lowest[field]) >> form.shift[field]; span > 0; span >>= 8)
            form.width[field]++;
        form.place[field] = (uint8_t)form.row_bytes;
        form.row_bytes += form.width[field];
    }
    return form;
}

struct packed_extents *extents_pack(const struct extent *extents, size_t count)
{
    const struct packed_extents form = choose_form(extents, count);
    struct packed_extents *packed = calloc(1, packed_bytes(form.row_bytes, count));
    uint64_t fields[PACKED_FIELDS];
    if (!packed)
        return NULL;
    *packed = form;
    /* Each word's high zeros land where the next field goes. */
    for (size_t i = 0; i < count; i++) {
        fields_of(&extents[i], fields);
        for (int field = 0; field < PACKED_FIELDS; field++) {
            uint64_t word = htole64((fields[field] - form.lowest[field]) >> form.shift[field]);
            memcpy(packed->rows + i * form.row_bytes + form.place[field], &word, sizeof word);
        }
    }
    return packed;
}
