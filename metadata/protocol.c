#include "metadata/protocol.h"

#include <errno.h>
#include <string.h>

struct extent message_extent(const struct metadata_header *header, const void *extents, size_t i)
{
    struct wire_extent wire;
    memcpy(&wire, (const char *)extents + i * sizeof wire, sizeof wire);
    return (struct extent){header->index * LEASE_BYTES + wire.start, wire.length, ADDRESS_NONE, wire.stamp};
}

/* A publication's extents lie anywhere in the range; a lookup's are in order, and in its window. */
static bool extents_fit(const struct metadata_header *header, const void *extents)
{
    bool found = header->kind == METADATA_FOUND;
    struct range room = found ? header_window(header) : lease_range(header->index);
    for (size_t i = 0; i < header->count; i++) {
        struct extent extent = message_extent(header, extents, i);
        if (!extent.stamp || !extent.length || extent.offset < room.start || extent_end(&extent) > room.end)
            return false;
        if (found)
            room.start = extent_end(&extent);
    }
    return !header->count || found || header->kind == METADATA_PUBLISH;
}

int message_parse(const void *bytes, size_t length, struct metadata_header *header)
{
    if (length < sizeof *header)
        return -EPROTO;
    memcpy(header, bytes, sizeof *header);
    if (header->status > 0 || header->index > OFFSET_LIMIT / LEASE_BYTES ||
        header->count > MESSAGE_EXTENTS_MAX ||
        length != sizeof *header + header->count * sizeof(struct wire_extent))
        return -EPROTO;
    bool has_window = header->kind == METADATA_LOOKUP || header->kind == METADATA_FOUND;
    if (has_window && (header->start >= header->end || header->end > LEASE_BYTES || !header->limit ||
                       header->limit > MESSAGE_EXTENTS_MAX))
        return -EPROTO;
    return extents_fit(header, (const char *)bytes + sizeof *header) ? 0 : -EPROTO;
}
