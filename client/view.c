#include "client/view.h"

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

static void forget(struct view *view)
{
    extent_map_destroy(view->newer);
    free(view->extents);
    free(view->positions);
    view->window = (struct range){0, 0};
    view->extents = NULL;
    view->newer = NULL;
    view->positions = NULL;
    view->count = view->cursor = view->position_count = 0;
}

void view_release(struct view *view)
{
    forget(view);
}

static bool add_newer(struct view *view, const struct record *record)
{
    if (record->offset >= view->window.end || record_end(record) <= view->window.start)
        return true;
    if (!view->newer)
        view->newer = extent_map_create(NULL, NULL, NULL);
    if (!view->newer || extent_map_count(view->newer) + record->count > REPLAY_LIMIT)
        return false;
    for (uint64_t i = 0; i < record->count; i++) {
        struct extent run = {record->offset + i * record->stride, record->length,
                             record->address + i * record->length, record->stamp};
        if (extent_map_put(view->newer, &run, UINT64_MAX) != 0)
            return false;
    }
    return true;
}

/* Goes back from the head until it meets what the view has. The writer may be overwriting the oldest. */
static bool replay_ring(struct view *view, struct ring *ring, uint64_t file, uint64_t *position)
{
    const uint64_t head = atomic_load(&ring->head);

    for (uint64_t at = head; at > *position; at--) {
        struct record record = ring->records[(at - 1) % RING_RECORDS];

        fence_after_reading();
        if (head - at >= REPLAY_LIMIT || atomic_load(&ring->head) - at > RING_RECORDS - 2 * RECORD_BATCH)
            return false;
        if (record.stamp == 0)
            continue;
        if (stamp_tick(record.stamp) <= view->fence)
            break;
        if (record.file == file && !add_newer(view, &record))
            return false;
    }
    *position = head;
    return true;
}

static bool replay(struct view *view, struct control *control, uint64_t file)
{
    const uint32_t rings = atomic_load(&control->ring_count);

    if (view->position_count < rings) {
        uint64_t *grown = realloc(view->positions, rings * sizeof *grown);
        if (!grown)
            return false;
        memset(grown + view->position_count, 0, (rings - view->position_count) * sizeof *grown);
        view->positions = grown;
        view->position_count = rings;
    }
    for (uint32_t i = 0; i < rings; i++) {
        if (!replay_ring(view, &control->rings[i], file, &view->positions[i]))
            return false;
    }
    return true;
}

void view_refresh(struct client_file *file)
{
    struct view *view = &file->view;

    /* In this order: the server counts a chunk as reused only after it has raised one of the other two. */
    view->reuses = atomic_load(&file->client->control->reuses);
    uint64_t version = atomic_load(&file->slot->version);
    uint64_t layout = atomic_load(&file->slot->layout);

    if (range_is_empty(view->window) || (version == view->version && layout == view->layout))
        return;
    if (layout != view->layout || !replay(view, file->client->control, file->ticket->home.file))
        forget(view);
    view->version = version;
}

/* Asks for more when the last window was used well, and for less when it was not. */
static void adapt_limit(struct view *view)
{
    if (view->limit == 0) {
        view->limit = FIRST_LIMIT;
    } else if (view->finds * 64 < view->count) {
        view->limit = (uint32_t)max_u64(LEAST_LIMIT, view->count / 4);
        view->dense = true;
    } else {
        view->limit = (uint32_t)min_u64(MOST_LIMIT, (uint64_t)view->limit * 2);
    }
}

static int look_up(struct client_file *file, uint64_t start)
{
    struct view *view = &file->view;
    struct lookup_reply reply;
    struct answer answer = {.fields = &reply, .size = sizeof reply, .wants_tail = true};

    forget(view);
    view_refresh(file);
    view->version = atomic_load(&file->slot->version);
    view->layout = atomic_load(&file->slot->layout);
    int error = link_call(&file->client->link, CALL(lookup, file->handle, {start, OFFSET_LIMIT}, view->limit),
                          &answer);
    if (error)
        return error;
    view->window = reply.window;
    view->fence = reply.fence;
    view->extents = answer.tail;
    view->count = answer.tail_length / sizeof *view->extents;
    view->lookups++;
    view->finds = 0;
    return 0;
}

void view_adopt(struct view *view, const struct open_reply *opened, void *tail, size_t length)
{
    struct lookup_reply reply;

    if (length < sizeof reply) {
        free(tail);
        return;
    }
    memcpy(&reply, tail, sizeof reply);
    *view = (struct view){.window = reply.window,
                          .extents = memmove(tail, (char *)tail + sizeof reply, length - sizeof reply),
                          .count = (length - sizeof reply) / sizeof *view->extents,
                          .fence = reply.fence,
                          .version = opened->version,
                          .layout = opened->layout,
                          .lookups = 1};
}

static int move_window(struct client_file *file, uint64_t offset)
{
    struct view *view = &file->view;
    const bool solo = atomic_load(&file->slot->flags) & SLOT_SOLO;

    adapt_limit(view);
    if (!view->dense) {
        int error = look_up(file, solo ? 0 : round_down(offset, LEASE_BYTES));
        if (error || offset < view->window.end)
            return error;
        view->dense = true;
    }
    return look_up(file, offset);
}

/* The first extent that ends after `offset`. Reads mostly go forward, and not far. */
static size_t search(const struct view *view, uint64_t offset)
{
    size_t low = 0;
    size_t high = view->count;

    if (view->cursor < high && view->extents[view->cursor].offset <= offset) {
        low = view->cursor;
        for (size_t step = 1; low + step < high; step *= 2) {
            if (view->extents[low + step].offset > offset) {
                high = low + step;
                break;
            }
            low += step;
        }
    }
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (extent_end(&view->extents[middle]) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int view_find(struct client_file *file, struct range range, struct extent *found)
{
    struct view *view = &file->view;

    if (range.start < view->window.start || range.start >= view->window.end) {
        int error = move_window(file, range.start);
        if (error)
            return error;
    }
    view->finds++;
    range.end = min_u64(range.end, view->window.end);
    if (view->newer) {
        extent_map_first(view->newer, range, found);
        if (found->stamp != 0)
            return 0;
        range.end = extent_end(found);
    }
    view->cursor = search(view, range.start);
    *found = (struct extent){.offset = range.start, .length = range.end - range.start};
    if (view->cursor == view->count)
        return 0;

    const struct extent *next = &view->extents[view->cursor];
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
