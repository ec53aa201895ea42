/* Keeps the leaves of many extent maps within one memory budget. Those used least recently are packed,
 * and if that is not enough they go to a store. The maps of one pager belong to one thread. Needs libc only.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Pages of bytes under keys above 0. Calls return 0 or -errno. */
struct page_store {
    void *arg;
    int (*put)(void *arg, uint64_t key, const void *bytes, size_t length);

    /* `length` is the room in `bytes` before the call, and the page's size after it. */
    int (*get)(void *arg, uint64_t key, void *bytes, size_t *length);
    void (*remove)(void *arg, uint64_t key);
};

struct extent_pager;

/* Leaves that the store refuses stay in memory, beyond the budget. Each leaf, of up to 128 extents, also has
 * about 80 bytes that are not counted and never leave. */
struct extent_pager *extent_pager_create(const struct page_store *store, size_t budget);

/* Call it after destroying its maps. Takes NULL. */
void extent_pager_destroy(struct extent_pager *pager);

/* The bytes of extents that are in memory. */
size_t extent_pager_used(const struct extent_pager *pager);
