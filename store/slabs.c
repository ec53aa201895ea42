#include "store/slabs.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#define LEAST_BITS 5
/* Class 0 is for heads, and the others for the powers of two from 32 bytes to DRAFT_BYTES. */
#define CLASSES 15
#define LINK_AT 8 /* Where a free slot names the next one. A head's id comes before it. */

_Static_assert((1 << (LEAST_BITS + CLASSES - 2)) == DRAFT_BYTES, "the last class holds a whole draft");

struct page {
    uint32_t size; /* The size of its slots; 0 if the page is unused. */
    uint32_t used;
    uint32_t carved; /* The slots from this offset on have never been used. */
    uint32_t freed;  /* The offset of the first free slot below that, plus 1; or 0. */
    unsigned class;
    struct page *prev, *next;
};

struct slabs {
    char *memory;
    uint64_t capacity;
    uint64_t count;
    struct page *unused;
    struct page *with_room[CLASSES];
    struct page pages[];
};

struct slabs *slabs_create(char *memory, uint64_t chunks)
{
    struct slabs *slabs = calloc(1, sizeof *slabs + chunks * SLAB_PAGES * sizeof *slabs->pages);

    if (slabs) {
        slabs->memory = memory;
        slabs->capacity = chunks;
    }
    return slabs;
}

void slabs_destroy(struct slabs *slabs)
{
    free(slabs);
}

static struct slab_header *header_of(const struct slabs *slabs, uint64_t chunk)
{
    return (struct slab_header *)(slabs->memory + chunk * CHUNK_BYTES + SLAB_HEADER_AT);
}

void slabs_add(struct slabs *slabs, uint64_t chunk, uint32_t generation)
{
    struct slab_header *header = header_of(slabs, chunk);

    memset(header, 0, CHUNK_HEADER_AT - SLAB_HEADER_AT);
    memcpy(header->magic, SLAB_MAGIC, sizeof header->magic);
    header->format = SLAB_FORMAT;
    COMMIT(header->generation, generation);
    for (uint64_t page = chunk * SLAB_PAGES; page < (chunk + 1) * SLAB_PAGES; page++)
        DL_APPEND(slabs->unused, &slabs->pages[page]);
    slabs->count++;
}

uint64_t slabs_count(const struct slabs *slabs)
{
    return slabs->count;
}

static uint64_t number_of(const struct slabs *slabs, const struct page *page)
{
    return (uint64_t)(page - slabs->pages);
}

static bool has_room(const struct slabs *slabs, const struct page *page)
{
    return page->freed || page->carved + page->size <= page_length(number_of(slabs, page));
}

static struct page *begin_page(struct slabs *slabs, unsigned class)
{
    const uint32_t size = class == 0 ? HEAD_SLOT_BYTES : 1U << (LEAST_BITS + class - 1);
    struct page *page = slabs->unused;

    while (page && page_length(number_of(slabs, page)) < size)
        page = page->next;
    if (!page)
        return NULL;
    const uint64_t number = number_of(slabs, page);
    DL_DELETE(slabs->unused, page);
    *page = (struct page){.size = size, .class = class};
    DL_APPEND(slabs->with_room[class], page);
    if (class == 0) {
        memset(slabs->memory + number * SLAB_PAGE_BYTES, 0, page_length(number));
        COMMIT(header_of(slabs, number / SLAB_PAGES)->has_heads[number % SLAB_PAGES], 1);
    }
    return page;
}

uint64_t slabs_take(struct slabs *slabs, uint64_t size)
{
    const unsigned class =
        size == HEAD_SIZE ? 0
                          : 65 - LEAST_BITS - (unsigned)__builtin_clzll(max_u64(size, 1 << LEAST_BITS) - 1);
    struct page *page = slabs->with_room[class] ? slabs->with_room[class] : begin_page(slabs, class);

    if (!page)
        return NO_SLOT;
    const uint64_t address =
        number_of(slabs, page) * SLAB_PAGE_BYTES + (page->freed ? page->freed - 1 : page->carved);
    if (page->freed)
        memcpy(&page->freed, slabs->memory + address + LINK_AT, sizeof page->freed);
    else
        page->carved += page->size;
    page->used++;
    if (!has_room(slabs, page)) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is listed. */
        DL_DELETE(slabs->with_room[class], page);
    }
    return address;
}

/* The last slab stays, so that one file after another does not take a chunk each. */
static bool remove_if_unused(struct slabs *slabs, uint64_t chunk)
{
    struct page *const first = &slabs->pages[chunk * SLAB_PAGES];

    for (const struct page *page = first; page < first + SLAB_PAGES; page++) {
        if (page->size != 0 || slabs->count == 1)
            return false;
    }
    for (struct page *page = first; page < first + SLAB_PAGES; page++)
        DL_DELETE(slabs->unused, page);
    memset(header_of(slabs, chunk), 0, sizeof(struct slab_header));
    slabs->count--;
    return true;
}

bool slabs_give_back(struct slabs *slabs, uint64_t address)
{
    const uint64_t number = address / SLAB_PAGE_BYTES;
    struct page *page = &slabs->pages[number];

    if (!has_room(slabs, page))
        DL_PREPEND(slabs->with_room[page->class], page);
    memcpy(slabs->memory + address + LINK_AT, &page->freed, sizeof page->freed);
    page->freed = (uint32_t)(address % SLAB_PAGE_BYTES) + 1;
    if (--page->used > 0)
        return false;
    COMMIT(header_of(slabs, number / SLAB_PAGES)->has_heads[number % SLAB_PAGES], 0);
    DL_DELETE(slabs->with_room[page->class], page);
    page->size = 0;
    DL_PREPEND(slabs->unused, page);
    return remove_if_unused(slabs, number / SLAB_PAGES);
}

uint64_t slot_size(const struct slabs *slabs, uint64_t address)
{
    return address == NO_SLOT ? 0 : slabs->pages[address / SLAB_PAGE_BYTES].size;
}

bool slot_is_for_head(const struct slabs *slabs, uint64_t address)
{
    const struct page *page =
        address / CHUNK_BYTES < slabs->capacity ? &slabs->pages[address / SLAB_PAGE_BYTES] : NULL;

    return page && page->size != 0 && page->class == 0 && address % HEAD_SLOT_BYTES == 0 &&
           address % SLAB_PAGE_BYTES < page->carved;
}
