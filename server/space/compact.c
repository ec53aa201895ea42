#include "server/space/compact.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "server/member/catalog_writer.h"
#include "server/member/index.h"
#include "server/member/logs.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"
#include "server/space/live_pieces.h"
#include "store/appender.h"

#define STRETCH_SECONDS 0.02 /* Compaction in DRAM never waits, so it lets other tasks run this often. */

struct compactor {
    struct server *server;
    enum tier tier;
    struct mutex mutex;
    bool is_asked; /* `compact_later` has started a task that has not ended yet. */
    struct appender target;
};

struct compactors {
    struct compactor of[TIER_COUNT];
};

/* The work on one chunk. */
struct compaction {
    struct compactor *compactor;
    uint64_t address;
    char *buffer; /* For the chunk's records, and then for its live bytes, each at its place. */
    struct live_pieces live;
};

void compactors_start(struct server *server)
{
    server->compactors = NEW(struct compactors);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        server->compactors->of[tier].server = server;
        server->compactors->of[tier].tier = tier;
    }
}

size_t compact_candidates(const struct server *server, enum tier tier)
{
    return logs_pool(server)->tiers[tier].sparse.count;
}

/* The room that the copies will take. */
static uint64_t cost_of(const struct live_pieces *live)
{
    uint64_t cost = 0;

    for (size_t i = 0; i < live->count; i++)
        cost += live->all[i].piece.length + sizeof(struct record);
    return cost;
}

static char *place_of(const struct compaction *compaction, const struct extent *piece)
{
    return compaction->buffer + (piece->address - compaction->address);
}

static int read_live(const struct compaction *compaction)
{
    struct read_plan plan = {.server = compaction->compactor->server};

    for (const struct live_piece *move = compaction->live.all;
         move < compaction->live.all + compaction->live.count; move++)
        read_plan_add(&plan, move->file, &move->piece, place_of(compaction, &move->piece));
    return read_plan_finish(&plan, &(struct range){0});
}

static void close_target(struct compactor *compactor)
{
    compactor->target.open = false;
    pool_seal(logs_pool(compactor->server), compactor->target.address / CHUNK_BYTES);
}

static int open_target(struct compactor *compactor)
{
    struct server *server = compactor->server;
    struct pool *pool = logs_pool(server);
    uint32_t generation;
    uint64_t chunk;

    for (enum tier tier = compactor->tier; tier < TIER_COUNT; tier++) {
        if (pool->tiers[tier].fd < 0 || !pool_take(pool, tier, OWNER_SERVER, &chunk, &generation))
            continue;
        const uint64_t address = chunk * CHUNK_BYTES;
        appender_open(&compactor->target, server->run, address, generation,
                      tier == TIER_DRAM ? pool->memory + address : NULL, pool->tiers[tier].fd,
                      control_position(server->control, address));
        return 0;
    }
    return -ERR_TIER_FULL;
}

struct store_job {
    struct appender *target;
    uint64_t stamp;
};

static int store(void *arg)
{
    const struct store_job *job = arg;

    return appender_store(job->target, job->stamp);
}

static int store_batch(struct compactor *compactor, const struct live_piece *move)
{
    struct server *server = compactor->server;
    struct appender *target = &compactor->target;
    struct store_job job = {target, move->piece.stamp};
    int error =
        target->memory
            ? store(&job)
            : disk_run(server, LANE_OF_TIER(control_tier(server->control, target->address)), store, &job);

    if (!error && target->batched > 0)
        catalog_note_chunk(server, target->address);
    for (uint32_t i = 0; !error && i < target->batched; i++) {
        const struct record *record = &target->batch[i];
        const struct extent part =
            extent_cut(&move->piece, (struct range){record->offset, record_end(record)});
        struct member *member = member_find(server, move->file);

        if (member)
            index_move(member, &part, record->address);
    }
    appender_advance(target);
    return error;
}

static int move_piece(const struct compaction *compaction, const struct live_piece *move)
{
    struct compactor *compactor = compaction->compactor;
    const struct extent *piece = &move->piece;
    const struct piece runs = {
        .offset = piece->offset, .length = piece->length, .memory = place_of(compaction, piece), .count = 1};
    int error = 0;

    for (uint64_t done = 0; !error && done < piece->length;) {
        error = compactor->target.open ? 0 : open_target(compactor);
        if (error)
            break;
        error = appender_add(&compactor->target, move->file, &runs, &done);
        error = error ? error : store_batch(compactor, move);
        if (error || appender_is_full(&compactor->target))
            close_target(compactor);
    }
    return error;
}

/* The pin keeps the chunk's addresses from meaning other bytes while this waits. */
static int compact_chunk(struct compaction *compaction)
{
    struct server *server = compaction->compactor->server;

    pool_pin(logs_pool(server), compaction->address);
    int error = live_pieces_find(server, compaction->address, compaction->buffer, &compaction->live);
    /* Each copy takes a record too. Since the copies fill half a chunk at most, compaction always gains. */
    if (cost_of(&compaction->live) > CHUNK_BYTES / 2) {
        compaction->live.count = 0;
        pool_note_dense(logs_pool(server), compaction->address / CHUNK_BYTES);
    }
    error = error ? error : read_live(compaction);
    for (size_t i = 0; !error && i < compaction->live.count; i++)
        error = move_piece(compaction, &compaction->live.all[i]);
    free(compaction->live.all);
    pool_unpin(logs_pool(server), compaction->address);
    logs_reclaim(server);
    return error;
}

bool compact(struct server *server, enum tier tier)
{
    struct compactor *compactor = &server->compactors->of[tier];
    const uint64_t reuses = atomic_load(&server->control->reuses);
    char *buffer = must_have(malloc(CHUNK_BYTES));
    uint64_t chunk;

    mutex_lock(&compactor->mutex);
    double rested_at = seconds_now();
    /* A chunk that fails is tried again when more of it has died. */
    for (size_t left = compact_candidates(server, tier);
         left > 0 && pool_next_sparse(logs_pool(server), tier, &chunk); left--) {
        if (compact_chunk(&(struct compaction){
                .compactor = compactor, .address = chunk * CHUNK_BYTES, .buffer = buffer}))
            break;
        if (seconds_now() - rested_at > STRETCH_SECONDS) {
            task_sleep(0);
            rested_at = seconds_now();
        }
    }
    mutex_unlock(&compactor->mutex);
    free(buffer);
    return atomic_load(&server->control->reuses) != reuses;
}

static void compact_as_asked(void *arg)
{
    struct compactor *compactor = arg;

    compact(compactor->server, compactor->tier);
    compactor->is_asked = false;
}

void compact_later(struct server *server, enum tier tier)
{
    struct compactor *compactor = &server->compactors->of[tier];

    task_start_once(&compactor->is_asked, compact_as_asked, compactor);
}
