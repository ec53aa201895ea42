#include "metadata/extent_pager.h"

#include "metadata/extent_leaf.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#define NUMBER_BYTES_MAX 10
#define PAGE_BYTES_MAX (LEAF_EXTENTS * 4 * NUMBER_BYTES_MAX)

/* After the store has refused a page, memory may grow by this much before it is asked again. */
#define RETRY_BYTES MIB

struct extent_pager {
    struct page_store store;
    size_t budget;
    size_t used;
    size_t retry_at;
    uint64_t last_page;
    struct leaf *resident;
};

struct extent_pager *extent_pager_create(const struct page_store *store, size_t budget)
{
    struct extent_pager *pager = calloc(1, sizeof *pager);
    if (pager) {
        pager->store = *store;
        pager->budget = budget;
    }
    return pager;
}

void extent_pager_destroy(struct extent_pager *pager)
{
    free(pager);
}

size_t extent_pager_used(const struct extent_pager *pager)
{
    return pager->used;
}

/* A page holds each field as its difference from the extent before: seven bits a byte, the sign lowest. */
static uint8_t *encode_difference(uint8_t *out, uint64_t value, uint64_t base)
{
    uint64_t difference = value - base;
    uint64_t bits = difference << 1 ^ -(difference >> 63);
    for (; bits >= 0x80; bits >>= 7)
        *out++ = (uint8_t)(bits | 0x80);
    *out++ = (uint8_t)bits;
    return out;
}

/* Leaves `*in` past `end` if the page is too short. */
static inline uint64_t decode_difference(const uint8_t **in, const uint8_t *end, uint64_t base)
{
    uint64_t bits = 0;
    for (unsigned shift = 0; *in < end && shift < 64; shift += 7) {
        uint8_t byte = *(*in)++;
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return base + (bits >> 1 ^ -(bits & 1));
    }
    *in = end + 1;
    return 0;
}

static size_t encode(const struct leaf *leaf, uint8_t *page)
{
    uint8_t *out = page;
    struct extent before = {0};
    for (size_t i = 0; i < leaf->count; i++) {
        const struct extent *extent = &leaf->extents[i];
        out = encode_difference(out, extent->offset, extent_end(&before));
        out = encode_difference(out, extent->length, before.length);
        out = encode_difference(out, extent->address, before.address);
        out = encode_difference(out, extent->stamp, before.stamp);
        before = *extent;
    }
    return (size_t)(out - page);
}

static int decode(const uint8_t *in, size_t length, struct extent *extents, size_t count)
{
    const uint8_t *end = in + length;
    struct extent extent = {0};
    for (size_t i = 0; i < count; i++) {
        extent.offset = decode_difference(&in, end, extent_end(&extent));
        extent.length = decode_difference(&in, end, extent.length);
        extent.address = decode_difference(&in, end, extent.address);
        extent.stamp = decode_difference(&in, end, extent.stamp);
        extents[i] = extent;
    }
    return in == end ? 0 : -EIO;
}

static void attach(struct extent_pager *pager, struct leaf *leaf)
{
    pager->used += leaf->capacity * sizeof(struct extent);
    DL_APPEND(pager->resident, leaf);
}

static void detach(struct extent_pager *pager, struct leaf *leaf)
{
    pager->used -= leaf->capacity * sizeof(struct extent);
    DL_DELETE(pager->resident, leaf);
}

static int page_out(struct extent_pager *pager, struct leaf *leaf)
{
    if (leaf->changed) {
        uint8_t page[PAGE_BYTES_MAX];
        if (!leaf->page)
            leaf->page = ++pager->last_page;
        int error = pager->store.put(pager->store.arg, leaf->page, page, encode(leaf, page));
        if (error)
            return error;
        leaf->changed = false;
    }
    detach(pager, leaf);
    free(leaf->extents);
    leaf->extents = NULL;
    return 0;
}

static int page_in(struct extent_pager *pager, struct leaf *leaf)
{
    uint8_t page[PAGE_BYTES_MAX + 1];
    size_t length = sizeof page - 1;
    int error = pager->store.get(pager->store.arg, leaf->page, page, &length);
    if (error)
        return error;
    struct extent *extents = malloc(leaf->capacity * sizeof *extents);
    if (!extents)
        return -ENOMEM;
    error = decode(page, length, extents, leaf->count);
    if (error) {
        free(extents);
        return error;
    }
    leaf->extents = extents;
    attach(pager, leaf);
    return 0;
}

static void trim(struct extent_pager *pager)
{
    struct leaf *leaf = pager->resident;
    while (leaf && pager->used > pager->budget) {
        struct leaf *next = leaf->next;
        if (!leaf->pins && page_out(pager, leaf)) {
            pager->retry_at = pager->used + RETRY_BYTES;
            return;
        }
        leaf = next;
    }
    pager->retry_at = 0;
}

int leaf_pin(struct extent_pager *pager, struct leaf *leaf)
{
    if (pager && !leaf->extents) {
        int error = page_in(pager, leaf);
        if (error)
            return error;
    } else if (pager && leaf->next) {
        DL_DELETE(pager->resident, leaf);
        DL_APPEND(pager->resident, leaf);
    }
    leaf->pins++;
    if (pager && pager->used > pager->budget && pager->used >= pager->retry_at)
        trim(pager);
    return 0;
}

struct leaf *leaf_create(struct extent_pager *pager, size_t capacity)
{
    struct leaf *leaf = malloc(sizeof *leaf);
    struct extent *extents = malloc(capacity * sizeof *extents);
    if (!leaf || !extents) {
        free(leaf);
        free(extents);
        return NULL;
    }
    *leaf = (struct leaf){.extents = extents, .capacity = (uint16_t)capacity, .changed = true};
    if (pager)
        attach(pager, leaf);
    return leaf;
}

void leaf_destroy(struct extent_pager *pager, struct leaf *leaf)
{
    if (pager && leaf->extents)
        detach(pager, leaf);
    if (pager && leaf->page)
        pager->store.remove(pager->store.arg, leaf->page);
    free(leaf->extents);
    free(leaf);
}

int leaf_reserve(struct extent_pager *pager, struct leaf *leaf, size_t count)
{
    if (count <= leaf->capacity)
        return 0;
    size_t capacity = min_u64(2 * count, LEAF_EXTENTS);
    struct extent *extents = realloc(leaf->extents, capacity * sizeof *extents);
    if (!extents)
        return -ENOMEM;
    if (pager)
        pager->used += (capacity - leaf->capacity) * sizeof *extents;
    leaf->extents = extents;
    leaf->capacity = (uint16_t)capacity;
    return 0;
}
