/* The stored form of drafts: small files that exist in the cache alone. They lie in slabs, which are chunks
 * of the DRAM log without records. A slab is cut into pages, and each page into slots of one size. A draft
 * has one slot in a page of heads, one for its name, and one for its bytes. See docs/formats.md.
 *
 * Each change takes effect with the store of one field, so a kill leaves a draft as it was or as it was to
 * be.
 */
#pragma once

#include "store/record.h"

#include <stdatomic.h>

#define SLAB_FORMAT 1
#define SLAB_MAGIC "UVDRAFTS"
#define SLAB_PAGES 8
#define SLAB_PAGE_BYTES (CHUNK_BYTES / SLAB_PAGES)
#define DRAFT_BYTES SLAB_PAGE_BYTES /* The most that a draft holds. */
#define HEAD_SLOT_BYTES 128         /* The server has its own uses for what follows the head. */
#define NO_SLOT UINT64_MAX

/* A slab's header lies where the chunk's second record would, and the place of the first is zeros. The last
 * page ends here. */
#define SLAB_HEADER_AT (CHUNK_HEADER_AT - 2 * sizeof(struct record))

struct slab_header {
    char magic[8];
    uint32_t format;
    uint32_t generation; /* It is a slab only while the chunk's header has the same. */
    uint8_t has_heads[SLAB_PAGES];
};

struct draft_head {
    uint64_t id;   /* 0 in a free slot. */
    uint64_t name; /* The address of a draft_name; NO_SLOT once it is deleted. */
    uint64_t bytes;
    int64_t atime_ns, mtime_ns, ctime_ns;
    uint32_t size;
    uint32_t group;
    uint16_t permissions;
    uint8_t tree; /* The number of its deferred folder. */
    uint8_t flush;
    uint8_t is_unclosed; /* It has a writer, or its writer was killed. */
    uint8_t is_begun;    /* The disk may have a first part of it. */
    uint8_t room_bits;   /* The slot of its bytes has a size of 2 to this power. */
};

/* The process that has created a draft appends to it without a message, while it has the grant. The word
 * after the head is then `grant_for` that draft. The process adds GRANT_IN_USE for each write, and the server
 * takes the grant back by swapping the plain value for 0. No other use of that memory will have such a value.
 */
struct granted_head {
    struct draft_head head;
    _Atomic uint64_t grant;
};

#define GRANT_IN_USE 1

static inline uint64_t grant_for(uint64_t run, uint64_t id)
{
    return (run + id * 0x9e3779b97f4a7c15U) << 2 | 2;
}

struct draft_name {
    uint64_t folder;
    uint64_t number; /* Of two drafts with one name, that with the higher number has replaced the other. */
    char text[];
};

_Static_assert(sizeof(struct draft_head) == 64 && sizeof(struct draft_name) == 16, "stored formats");

/* Stores the field after all that comes before it in the program, and before all that follows. */
#define COMMIT(field, value)                                                                                 \
    (atomic_signal_fence(memory_order_seq_cst), (field) = (value), atomic_signal_fence(memory_order_seq_cst))

static inline uint64_t page_length(uint64_t page)
{
    return page % SLAB_PAGES == SLAB_PAGES - 1 ? SLAB_HEADER_AT % SLAB_PAGE_BYTES : SLAB_PAGE_BYTES;
}
