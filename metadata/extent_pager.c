#include "metadata/extent_pager.h"

#include "metadata/extent_leaf.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

/* Once memory is short, only this fraction of it is for leaves that are not packed. */
#define PLAIN_DIVISOR 8

/* After the store has refused a page, memory may grow by this much before it is asked again. */
#define RETRY_BYTES MIB

struct extent_pager {
    struct page_store store;
    size_t budget;
    size_t plain_bytes;
    size_t packed_bytes;
    size_t retry_at;
    uint64_t last_page;
    struct leaf *plain;
    struct leaf *packed;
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
    return pager->plain_bytes + pager->packed_bytes;
}

static struct leaf **list_of(struct extent_pager *pager, const struct leaf *leaf)
{
    return leaf->packed ? &pager->packed : &pager->plain;
}

static size_t *account_of(struct extent_pager *pager, const struct leaf *leaf)
{
    return leaf->packed ? &pager->packed_bytes : &pager->plain_bytes;
}

static size_t bytes_of(const struct leaf *leaf)
{
    return leaf->packed ? packed_bytes(leaf->packed->row_bytes, leaf->count)
                        : leaf->capacity * sizeof(struct extent);
}

static void attach(struct extent_pager *pager, struct leaf *leaf)
{
    struct leaf **list = list_of(pager, leaf);
    *account_of(pager, leaf) += bytes_of(leaf);
    DL_APPEND(*list, leaf);
}

static void detach(struct extent_pager *pager, struct leaf *leaf)
{
    struct leaf **list = list_of(pager, leaf);
    *account_of(pager, leaf) -= bytes_of(leaf);
    DL_DELETE(*list, leaf);
}

/* With neither form, the leaf is only in the store. */
static void set_form(struct extent_pager *pager, struct leaf *leaf, struct extent *extents,
                     struct packed_extents *packed)
{
    if (pager && (leaf->extents || leaf->packed))
        detach(pager, leaf);
    free(leaf->extents);
    free(leaf->packed);
    leaf->extents = extents;
    leaf->packed = packed;
    if (pager && (extents || packed))
        attach(pager, leaf);
}

static int pack(struct extent_pager *pager, struct leaf *leaf)
{
    struct packed_extents *packed = extents_pack(leaf->extents, leaf->count);
    if (!packed)
        return -ENOMEM;
    set_form(pager, leaf, NULL, packed);
    return 0;
}

static int unpack(struct extent_pager *pager, struct leaf *leaf)
{
    struct extent *extents = malloc(leaf->capacity * sizeof *extents);
    if (!extents)
        return -ENOMEM;
    for (size_t i = 0; i < leaf->count; i++)
        extents[i] = packed_extent(leaf->packed, i);
    set_form(pager, leaf, extents, NULL);
    return 0;
}

static int page_out(struct extent_pager *pager, struct leaf *leaf)
{
    if (leaf->changed) {
        if (!leaf->page)
            leaf->page = ++pager->last_page;
        int error = pager->store.put(pager->store.arg, leaf->page, leaf->packed, bytes_of(leaf));
        if (error)
            return error;
        leaf->changed = false;
    }
    set_form(pager, leaf, NULL, NULL);
    return 0;
}

static int page_in(struct extent_pager *pager, struct leaf *leaf)
{
    uint8_t page[sizeof(struct packed_extents) + (LEAF_EXTENTS + 1) * sizeof(struct extent)];
    size_t length = sizeof page;
    int error = pager->store.get(pager->store.arg, leaf->page, page, &length);
    if (error || length < sizeof(struct packed_extents))
        return error ? error : -EIO;
    struct packed_extents *packed = malloc(length);
    if (!packed)
        return -ENOMEM;
    memcpy(packed, page, length);
    if (length != packed_bytes(packed->row_bytes, leaf->count)) {
        free(packed);
        return -EIO;
    }
    set_form(pager, leaf, NULL, packed);
    return 0;
}

/* A leaf that a split has just made is empty, and about to be filled. */
static struct leaf *oldest_idle(struct leaf *leaf)
{
    while (leaf && (leaf->pins || leaf->count == 0))
        leaf = leaf->next;
    return leaf;
}

static void trim(struct extent_pager *pager)
{
    int error = 0;
    while (!error && extent_pager_used(pager) > pager->budget) {
        struct leaf *plain = oldest_idle(pager->plain);
        struct leaf *packed = oldest_idle(pager->packed);
        if (plain && (!packed || pager->plain_bytes > pager->budget / PLAIN_DIVISOR))
            error = pack(pager, plain);
        else if (packed)
            error = page_out(pager, packed);
        else
            break;
    }
    pager->retry_at = error ? extent_pager_used(pager) + RETRY_BYTES : 0;
}

int leaf_pin(struct extent_pager *pager, struct leaf *leaf, bool to_change)
{
    if (pager) {
        int error = leaf->extents || leaf->packed ? 0 : page_in(pager, leaf);
        if (!error && to_change && leaf->packed)
            error = unpack(pager, leaf);
        if (error)
            return error;
        if (leaf->next) {
            detach(pager, leaf);
            attach(pager, leaf);
        }
    }
    leaf->pins++;
    if (pager && extent_pager_used(pager) > max_u64(pager->budget, pager->retry_at))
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
    set_form(pager, leaf, NULL, NULL);
    if (pager && leaf->page)
        pager->store.remove(pager->store.arg, leaf->page);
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
        pager->plain_bytes += (capacity - leaf->capacity) * sizeof *extents;
    leaf->extents = extents;
    leaf->capacity = (uint16_t)capacity;
    return 0;
}
