/* Hands out the slots of store/draft.h. It touches nothing but the DRAM log's memory. One thread owns it. */
#pragma once

#include "store/draft.h"

#include <stdbool.h>

#define HEAD_SIZE 0 /* In place of a size: a slot in a page of heads. */

struct slabs;

/* Returns NULL when out of memory. `chunks` is the capacity of the log. */
struct slabs *slabs_create(char *memory, uint64_t chunks);
void slabs_destroy(struct slabs *slabs);

/* Makes a slab of a chunk that the caller has taken from the pool. */
void slabs_add(struct slabs *slabs, uint64_t chunk, uint32_t generation);
uint64_t slabs_count(const struct slabs *slabs);

/* The address of a slot of at least `size` bytes, up to DRAFT_BYTES. NO_SLOT if that needs another slab. */
uint64_t slabs_take(struct slabs *slabs, uint64_t size);

/* Frees a slot. If it holds a head, the id must be 0 already. Returns true if the slot's chunk is no longer a
 * slab, and goes back to the pool. */
bool slabs_give_back(struct slabs *slabs, uint64_t address);

uint64_t slot_size(const struct slabs *slabs, uint64_t address);

/* Whether `address` is that of a slot in a page of heads. It is safe to pass any number. */
bool slot_is_for_head(const struct slabs *slabs, uint64_t address);
