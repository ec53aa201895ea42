/* Takes the records out of the writers' rings and into the index, in stamp order. docs/consistency.md has the
 * writer's side. */
#include "server/member.h"

#include "common/stamp.h"

struct cursor {
    struct session *session;
    struct ring *ring;
    uint64_t tail;
    uint64_t head;
    struct record record; /* The one at `tail`; a copy, since the process could change it. */
};

struct settling {
    struct server *server;
    uint64_t passed; /* A writer with a tick up to this one has seen the last fence, and comes again. */
    uint64_t fence;
    struct member *member; /* Of the last record. */
};

/* Goes on to the ring's next write. False if it has none below the fence. */
static bool advance(const struct settling *settling, struct cursor *cursor)
{
    struct pool *pool = &settling->server->pool;

    for (; cursor->tail < cursor->head; cursor->tail++) {
        cursor->record = cursor->ring->records[cursor->tail % RING_RECORDS];
        if (stamp_tick(cursor->record.stamp) > settling->fence)
            break;
        if (!pool_is_owner(pool, cursor->record.address, (uint32_t)cursor->session->ring))
            continue;
        if (cursor->record.stamp == 0) {
            pool_seal(pool, cursor->record.address / CHUNK_BYTES);
            cursor->session->sealed_at = seconds_now();
        } else if (stamp_tick(cursor->record.stamp) > settling->passed && record_is_sound(&cursor->record)) {
            return true;
        }
    }
    atomic_store_explicit(&cursor->ring->tail, cursor->tail, memory_order_release);
    return false;
}

/* The writer does the same, but may be slower than the server is to free what it has overwritten. */
static void announce(const struct member *member)
{
    if (member && member->slot) {
        atomic_fetch_add(&member->slot->version, 1);
        atomic_raise(&member->slot->size, member->size);
    }
}

static void index_record(struct settling *settling, const struct record *record)
{
    struct server *server = settling->server;

    if (!settling->member || settling->member->id != record->file) {
        announce(settling->member);
        settling->member = member_find(server, record->file);
    }
    struct member *member = settling->member;
    if (!member || member->write_handles == 0)
        return;
    pool_retain(&server->pool, record->address, record_bytes(record));
    member->bytes[control_tier(server->control, record->address)] += record_bytes(record);
    member->dirty += record_bytes(record);
    member->newest = record->stamp;
    member->size = max_u64(member->size, record_end(record));
    for (uint64_t i = 0; i < record->count; i++) {
        struct extent run = {record->offset + i * record->stride, record->length,
                             record->address + i * record->length, record->stamp};
        must(metadata_add(member->extents, &run));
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

void settle(struct server *server)
{
    struct control *control = server->control;
    struct settling settling = {server, atomic_load(&control->fence), atomic_load(&control->clock), NULL};
    struct cursor cursors[MAX_WRITERS];
    struct cursor *heap[MAX_WRITERS];
    size_t count = 0;

    atomic_store(&control->fence, settling.fence);
    for (uint32_t i = 0; i < atomic_load(&control->ring_count) && i < MAX_WRITERS; i++) {
        struct ring *ring = &control->rings[i];
        uint64_t tail = atomic_load(&ring->tail);
        uint64_t head = min_u64(atomic_load(&ring->head), tail + RING_RECORDS);

        if (tail == head || !server->ring_owners[i])
            continue;
        heap[count] = &cursors[count];
        cursors[count] =
            (struct cursor){.session = server->ring_owners[i], .ring = ring, .tail = tail, .head = head};
        count += advance(&settling, heap[count]);
    }
    if (count > 0)
        server->space.written_at = seconds_now();
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    while (count > 0) {
        index_record(&settling, &heap[0]->record);
        heap[0]->tail++;
        if (!advance(&settling, heap[0]))
            heap[0] = heap[--count];
        sift_down(heap, count, 0);
    }
    announce(settling.member);
    pool_reclaim(&server->pool);
}

int on_drain(struct request *request, const struct drain_message *message)
{
    (void)message;
    settle(request->server);
    return 0;
}
