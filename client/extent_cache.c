#include "client/extent_cache.h"

#include "client/state.h"
#include "common/stamp.h"
#include "store/fence.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_LIMIT 8192
#define LEAST_LIMIT 32
#define MOST_LIMIT 32768
#define REPLAY_LIMIT 4096 /* Past this many records or runs, a fresh lookup is cheaper. */

static void forget(struct extent_cache *cache)
{
    extent_map_destroy(cache->newer);
    free(cache->extents);
    free(cache->positions);
    cache->window = (struct range){0, 0};
    cache->extents = NULL;
    cache->newer = NULL;
    cache->positions = NULL;
    cache->count = cache->cursor = cache->position_count = 0;
}

void extent_cache_release(struct extent_cache *cache)
{
    forget(cache);
}

static bool add_newer(struct extent_cache *cache, const struct record *record)
{
    if (record->offset >= cache->window.end || record_end(record) <= cache->window.start)
        return true;
    if (!cache->newer)
        cache->newer = extent_map_create(NULL, NULL, NULL);
    if (!cache->newer || extent_map_count(cache->newer) + record->count > REPLAY_LIMIT)
        return false;
    for (uint64_t i = 0; i < record->count; i++) {
        struct extent run = {record->offset + i * record->stride, record->length,
                             record->address + i * record->length, record->stamp};
        if (extent_map_put(cache->newer, &run, UINT64_MAX) != 0)
            return false;
    }
    return true;
}

/* Replays a ring from its newest record back to those that the extent cache already has. Returns false if
 * that is too far, since the writer may be overwriting the oldest records. */
static bool replay_ring(struct extent_cache *cache, struct ring *ring, uint64_t file, uint64_t *position)
{
    const uint64_t head = atomic_load(&ring->head);

    for (uint64_t at = head; at > *position; at--) {
        struct record record = ring->records[(at - 1) % RING_RECORDS];

        fence_after_reading();
        if (head - at >= REPLAY_LIMIT || atomic_load(&ring->head) - at > RING_RECORDS - 2 * RECORD_BATCH)
            return false;
        if (record.stamp == 0)
            continue;
        if (stamp_tick(record.stamp) <= cache->fence)
            break;
        if (record.file == file && !add_newer(cache, &record))
            return false;
    }
    *position = head;
    return true;
}

static bool replay(struct extent_cache *cache, struct control *control, uint64_t file)
{
    const uint32_t rings = atomic_load(&control->ring_count);

    if (cache->position_count < rings) {
        uint64_t *grown = realloc(cache->positions, rings * sizeof *grown);
        if (!grown)
            return false;
        memset(grown + cache->position_count, 0, (rings - cache->position_count) * sizeof *grown);
        cache->positions = grown;
        cache->position_count = rings;
    }
    for (uint32_t i = 0; i < rings; i++) {
        if (!replay_ring(cache, &control->rings[i], file, &cache->positions[i]))
            return false;
    }
    return true;
}

void extent_cache_refresh(struct client_file *file)
{
    struct extent_cache *cache = &file->extent_cache;

    /* `reuses` is read first, because the server counts a chunk as reused only after it has raised the file's
     * version or its invalidations. */
    cache->reuses = atomic_load(&file->client->control->reuses);
    uint64_t version = atomic_load(&file->slot->version);
    uint64_t invalidations = atomic_load(&file->slot->invalidations);

    if (range_is_empty(cache->window) || (version == cache->version && invalidations == cache->invalidations))
        return;
    if (invalidations != cache->invalidations ||
        !replay(cache, file->client->control, file->ticket->home.file))
        forget(cache);
    cache->version = version;
}

/* Asks for more when the last window was used well, and for less when it was not. */
static void adapt_limit(struct extent_cache *cache)
{
    if (cache->limit == 0) {
        cache->limit = FIRST_LIMIT;
    } else if (cache->finds * 64 < cache->count) {
        cache->limit = (uint32_t)max_u64(LEAST_LIMIT, cache->count / 4);
        cache->dense = true;
    } else {
        cache->limit = (uint32_t)min_u64(MOST_LIMIT, (uint64_t)cache->limit * 2);
    }
}

static int look_up(struct client_file *file, uint64_t start)
{
    struct extent_cache *cache = &file->extent_cache;
    struct lookup_reply reply;
    struct answer answer = {.fields = &reply, .size = sizeof reply, .wants_tail = true};

    forget(cache);
    extent_cache_refresh(file);
    cache->version = atomic_load(&file->slot->version);
    cache->invalidations = atomic_load(&file->slot->invalidations);
    int error = link_call(&file->client->link,
                          CALL(lookup, file->handle, {start, OFFSET_LIMIT}, cache->limit), &answer);
    if (error)
        return error;
    cache->window = reply.window;
    cache->fence = reply.fence;
    cache->extents = answer.tail;
    cache->count = answer.tail_length / sizeof *cache->extents;
    cache->lookups++;
    cache->finds = 0;
    return 0;
}

void extent_cache_adopt(struct extent_cache *cache, const struct open_reply *opened, void *tail,
                        size_t length)
{
    struct lookup_reply reply;

    if (length < sizeof reply) {
        free(tail);
        return;
    }
    memcpy(&reply, tail, sizeof reply);
    *cache =
        (struct extent_cache){.window = reply.window,
                              .extents = memmove(tail, (char *)tail + sizeof reply, length - sizeof reply),
                              .count = (length - sizeof reply) / sizeof *cache->extents,
                              .fence = reply.fence,
                              .version = opened->version,
                              .invalidations = opened->invalidations,
                              .lookups = 1};
}

static int move_window(struct client_file *file, uint64_t offset)
{
    struct extent_cache *cache = &file->extent_cache;
    const bool solo = atomic_load(&file->slot->flags) & SLOT_SOLO;

    adapt_limit(cache);
    if (!cache->dense) {
        int error = look_up(file, solo ? 0 : round_down(offset, LEASE_BYTES));
        if (error || offset < cache->window.end)
            return error;
        cache->dense = true;
    }
    return look_up(file, offset);
}

/* The first extent that ends after `offset`. Reads mostly go forward, and not far. */
static size_t search(const struct extent_cache *cache, uint64_t offset)
{
    size_t low = 0;
    size_t high = cache->count;

    if (cache->cursor < high && cache->extents[cache->cursor].offset <= offset) {
        low = cache->cursor;
        for (size_t step = 1; low + step < high; step *= 2) {
            if (cache->extents[low + step].offset > offset) {
                high = low + step;
                break;
            }
            low += step;
        }
    }
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (extent_end(&cache->extents[middle]) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int extent_cache_find(struct client_file *file, struct range range, struct extent *found)
{
    struct extent_cache *cache = &file->extent_cache;

    if (range.start < cache->window.start || range.start >= cache->window.end) {
        int error = move_window(file, range.start);
        if (error)
            return error;
    }
    cache->finds++;
    range.end = min_u64(range.end, cache->window.end);
    if (cache->newer) {
        extent_map_first(cache->newer, range, found);
        if (found->stamp != 0)
            return 0;
        range.end = extent_end(found);
    }
    cache->cursor = search(cache, range.start);
    *found = (struct extent){.offset = range.start, .length = range.end - range.start};
    if (cache->cursor == cache->count)
        return 0;

    const struct extent *next = &cache->extents[cache->cursor];
    if (next->offset > range.start) {
        found->length = min_u64(range.end, next->offset) - range.start;
        return 0;
    }
    found->length = min_u64(range.end, extent_end(next)) - range.start;
    found->stamp = next->stamp;
    found->address =
        next->address == ADDRESS_NONE ? ADDRESS_NONE : next->address + (range.start - next->offset);
    return 0;
}
