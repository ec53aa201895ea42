#include "server/space/overflow.h"

#include "common/fatal.h"
#include "server/member/catalog_writer.h"
#include "server/member/index.h"
#include "server/member/logs.h"
#include "server/member/parcel.h"
#include "server/runtime/roles.h"
#include "server/runtime/task.h"
#include "server/space/live_pieces.h"

#define CHUNKS_AT_ONCE 4

struct overflow {
    struct mutex mutex;
    uint64_t next[TIER_COUNT]; /* This cursor circles each tier, so old chunks tend to go first. */
    uint64_t total;
};

struct batch {
    struct server *server;
    uint64_t addresses[CHUNKS_AT_ONCE];
    size_t count;
};

void overflow_start(struct server *server)
{
    server->overflow = NEW(struct overflow);
}

uint64_t overflow_total(const struct server *server)
{
    return server->overflow->total;
}

/* The partner's host must not be the only one with both a byte and its copy. */
static int lender_for(const struct server *server, uint64_t file, uint64_t stamp)
{
    const struct member *member = member_find(server, file);

    if (!member || member_facts(member).dirty == 0 || stamp <= member_facts(member).flushed)
        return NO_SERVER;
    const int lender =
        member_facts(member).is_copied ? own_role(server)->second_storage : own_role(server)->storage;
    return member_is_reached_by(member, lender) ? lender : NO_SERVER;
}

static void adopt(const struct parcel *parcel)
{
    struct server *server = parcel->server;
    uint64_t address = parcel_address(parcel);

    for (size_t i = 0; i < parcel->count; address += parcel->pieces[i++].length) {
        const struct record *piece = &parcel->pieces[i];
        struct member *member = member_find(server, piece->file);

        if (lender_for(server, piece->file, piece->stamp) != parcel->loan.lender ||
            catalog_note_overflow(member, parcel->loan.lender) != 0)
            continue;
        index_move(member, &(struct extent){piece->offset, piece->length, piece->address, piece->stamp},
                   address);
        server->overflow->total += piece->length;
    }
}

/* Sends one parcel, from the piece `*next` on, of which `*done` bytes have gone before. */
static int move_some(struct server *server, int lender, const struct live_pieces *live, size_t *next,
                     uint64_t *done)
{
    struct parcel parcel;
    int error = parcel_begin(server, lender, &parcel);

    if (error)
        return error;
    for (; *next < live->count; ++*next, *done = 0) {
        const struct live_piece *one = &live->all[*next];
        const struct record write = {.file = one->file,
                                     .offset = one->piece.offset,
                                     .address = one->piece.address,
                                     .length = (uint32_t)one->piece.length,
                                     .count = 1,
                                     .stamp = one->piece.stamp};

        if (lender_for(server, write.file, write.stamp) != lender || !parcel_add(&parcel, &write, done))
            break;
    }
    error = parcel_send(&parcel);
    if (!error)
        adopt(&parcel);
    parcel_end(&parcel, error);
    return error;
}

static void move_chunk(void *arg, size_t index)
{
    const struct batch *batch = arg;
    struct server *server = batch->server;
    const uint64_t address = batch->addresses[index];
    char *buffer =
        control_tier(server->control, address) == TIER_DRAM ? NULL : must_have(malloc(CHUNK_BYTES));
    struct live_pieces live = {0};
    int error = live_pieces_find(server, address, buffer, &live);
    uint64_t done = 0;

    free(buffer);
    for (size_t next = 0; !error && next < live.count;) {
        const int lender = lender_for(server, live.all[next].file, live.all[next].piece.stamp);

        if (lender == NO_SERVER)
            next++, done = 0;
        else
            error = move_some(server, lender, &live, &next, &done);
    }
    free(live.all);
    pool_unpin(logs_pool(server), address);
    logs_reclaim(server);
}

static void choose(struct batch *batch, enum tier tier)
{
    struct pool *pool = logs_pool(batch->server);
    uint64_t *next = &batch->server->overflow->next[tier];
    const uint64_t made = pool->tiers[tier].made;

    for (uint64_t looks = 0; looks < made && batch->count < CHUNKS_AT_ONCE; looks++) {
        const uint64_t chunk = pool->control->first_chunk[tier] + (*next)++ % made;

        if (pool->uses[chunk].phase == CHUNK_UNSEALED || pool->uses[chunk].live == 0)
            continue;
        batch->addresses[batch->count++] = chunk * CHUNK_BYTES;
        pool_pin(pool, chunk * CHUNK_BYTES);
    }
}

bool overflow_make_room(struct server *server, enum tier tier)
{
    const uint64_t reuses = atomic_load(&server->control->reuses);
    struct batch batch = {.server = server};

    if (own_role(server)->storage == NO_SERVER)
        return false;
    mutex_lock(&server->overflow->mutex);
    if (atomic_load(&server->control->reuses) == reuses)
        choose(&batch, tier);
    task_for_each(batch.count, move_chunk, &batch);
    mutex_unlock(&server->overflow->mutex);
    return atomic_load(&server->control->reuses) != reuses;
}
