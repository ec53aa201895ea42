/* The messages between the users of a file's range and its shard. Private to the metadata service. */
#pragma once

#include "common/stamp.h"
#include "metadata/extent_map.h"

#define MESSAGE_EXTENTS_MAX 8192

enum metadata_kind {
    /* To the shard. */
    METADATA_PUBLISH = 1, /* With extents. Answered by PUBLISHED. */
    METADATA_LOOKUP,      /* Answered by FOUND. */
    METADATA_FORGOTTEN,   /* Answers FORGET. */

    /* From the shard. */
    METADATA_PUBLISHED,
    METADATA_FOUND,  /* With extents. */
    METADATA_REVOKE, /* Answered by one PUBLISH or more, the last with FLAG_YIELD. */
    METADATA_FORGET, /* What lookups have returned is out of date. */
};

enum metadata_flag {
    FLAG_LEASED = 1, /* PUBLISH: sent under the write lease. PUBLISHED: the lease is granted. */
    FLAG_YIELD = 2,  /* PUBLISH: the lease is given up. */
    FLAG_SOLE = 4,   /* PUBLISHED: no other server has ever published in the range. */
};

struct truncation {
    uint64_t size;
    uint64_t through;
};

struct metadata_header {
    uint16_t kind;
    uint16_t flags;
    int32_t status;
    uint64_t file;
    uint64_t index;               /* Of the lease range. */
    uint64_t conflict;            /* PUBLISHED. */
    struct truncation truncation; /* FOUND: the last truncation that the shard has carried out. */
    uint64_t serial;              /* LOOKUP and FOUND, as are the next three. */
    uint32_t start;               /* Within the range. */
    uint32_t end;
    uint32_t limit;
    uint32_t count; /* Of the extents that follow. */
};

struct wire_extent {
    uint32_t start; /* Within the range. */
    uint32_t length;
    uint64_t stamp;
};

/* A message that is being built, with room for the most extents that one can carry. */
struct metadata_message {
    struct metadata_header header;
    struct wire_extent extents[MESSAGE_EXTENTS_MAX];
};

static inline struct range lease_range(uint64_t index)
{
    return (struct range){index * LEASE_BYTES, min_u64((index + 1) * LEASE_BYTES, OFFSET_LIMIT)};
}

static inline struct range header_window(const struct metadata_header *header)
{
    uint64_t base = header->index * LEASE_BYTES;
    return (struct range){base + header->start, base + header->end};
}

static inline void message_append(struct metadata_message *message, const struct extent *extent)
{
    message->extents[message->header.count++] = (struct wire_extent){(uint32_t)(extent->offset % LEASE_BYTES),
                                                                     (uint32_t)extent->length, extent->stamp};
}

/* `extents` is what followed `header`, and need not be aligned. */
struct extent message_extent(const struct metadata_header *header, const void *extents, size_t i);

/* Checks that every field and extent is within its bounds, and copies the header out. */
int message_parse(const void *bytes, size_t length, struct metadata_header *header);
