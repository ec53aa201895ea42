#include "server/member/drain.h"

#include "common/clock.h"
#include "common/stamp.h"
#include "server/member/catalog_writer.h"
#include "server/member/copies.h"
#include "server/member/index.h"
#include "server/member/logs.h"
#include "server/member/private.h"
#include "server/member/rings.h"
#include "server/member/times.h"

struct cursor {
    uint32_t number;
    struct ring *ring;
    uint64_t tail;
    uint64_t head;
    struct record record; /* The one at `tail`; a copy, since the process could change it. */
};

struct draining {
    struct server *server;
    uint64_t passed; /* The last fence. A writer whose tick is not above it sees that, and writes again. */
    uint64_t fence;
    struct member *member; /* The member of the last record. */
};

/* Goes on to the ring's next write. False if it has none below the fence. */
static bool advance(const struct draining *draining, struct cursor *cursor)
{
    struct pool *pool = logs_pool(draining->server);

    for (; cursor->tail < cursor->head; cursor->tail++) {
        cursor->record = cursor->ring->records[cursor->tail % RING_RECORDS];
        if (stamp_tick(cursor->record.stamp) > draining->fence)
            break;
        if (!pool_is_owner(pool, cursor->record.address, cursor->number))
            continue;
        if (cursor->record.stamp == 0) {
            pool_seal(pool, cursor->record.address / CHUNK_BYTES);
            rings_user(draining->server, cursor->number)->sealed_at = seconds_now();
        } else if (stamp_tick(cursor->record.stamp) > draining->passed && record_is_sound(&cursor->record)) {
            return true;
        }
    }
    atomic_store_explicit(&cursor->ring->tail, cursor->tail, memory_order_release);
    return false;
}

/* Tells readers of the writes. The writer does that too, but the server may be quicker to free the bytes that
 * were overwritten. */
static void announce(struct member *member)
{
    if (member && member->slot) {
        atomic_fetch_add(&member->slot->version, 1);
        atomic_raise(&member->slot->size, member->size);
        member_take_write_time(member);
    }
}

static void index_record(struct draining *draining, const struct record *record)
{
    struct server *server = draining->server;

    catalog_note_chunk(server, record->address);
    if (!draining->member || draining->member->id != record->file) {
        announce(draining->member);
        draining->member = member_find(server, record->file);
    }
    if (draining->member && draining->member->write_handles > 0) {
        index_add(draining->member, record);
        copies_add(draining->member, record);
        draining->member->is_touched = true;
    }
}

static void sift_down(struct cursor **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && heap[child + 1]->record.stamp < heap[child]->record.stamp)
            child++;
        if (heap[at]->record.stamp <= heap[child]->record.stamp)
            return;
        struct cursor *lower = heap[child];
        heap[child] = heap[at];
        heap[at] = lower;
    }
}

void drain(struct server *server)
{
    struct control *control = server->control;
    struct draining draining = {server, atomic_load(&control->fence), atomic_load(&control->clock), NULL};
    struct cursor cursors[MAX_WRITERS];
    struct cursor *heap[MAX_WRITERS];
    size_t count = 0;

    atomic_store(&control->fence, draining.fence);
    for (uint32_t i = 0; i < rings_end(server); i++) {
        struct ring *ring = &control->rings[i];
        uint64_t tail = atomic_load(&ring->tail);
        uint64_t head = min_u64(atomic_load(&ring->head), tail + RING_RECORDS);

        if (tail == head || !rings_user(server, i))
            continue;
        heap[count] = &cursors[count];
        cursors[count] = (struct cursor){.number = i, .ring = ring, .tail = tail, .head = head};
        count += advance(&draining, heap[count]);
    }
    if (count > 0)
        server->activity.written_at = seconds_now();
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    while (count > 0) {
        index_record(&draining, &heap[0]->record);
        heap[0]->tail++;
        if (!advance(&draining, heap[0]))
            heap[0] = heap[--count];
        sift_down(heap, count, 0);
    }
    announce(draining.member);
    logs_reclaim(server);
}
