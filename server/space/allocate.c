#include "server/space/allocate.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "server/member/drain.h"
#include "server/member/eviction.h"
#include "server/member/logs.h"
#include "server/member/rings.h"
#include "server/runtime/task.h"
#include "server/space/compact.h"
#include "server/space/growth.h"
#include "server/space/tiers.h"

#define SPARE_CHUNKS 2 /* Writers must ask for the last ones, so that compaction has somewhere to go. */
#define COMPACT_FROM 8
#define WATCH_SECONDS 0.05
#define ACTIVE_SECONDS 1.0

struct allocator {
    unsigned writers;
    bool is_watching;
};

struct asker {
    struct server *server;
    uint32_t ring;
    bool is_staging;
};

void allocator_start(struct server *server)
{
    server->allocator = NEW(struct allocator);
}

/* Chunks that are free, or could be made. */
static uint64_t room_in(const struct server *server, enum tier tier)
{
    return pool_available(logs_pool(server), tier) + (tier == TIER_DRAM ? growth_left(server) : 0);
}

static bool needs_compaction(const struct server *server, enum tier tier)
{
    const size_t candidates = compact_candidates(server, tier);

    return candidates >= COMPACT_FROM || (candidates > 1 && room_in(server, tier) <= SPARE_CHUNKS);
}

/* Writers send nothing while they have chunks, so the server looks for itself. */
static void watch_writers(void *arg)
{
    struct server *server = arg;

    do {
        task_sleep(WATCH_SECONDS);
        drain(server);
        for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
            if (needs_compaction(server, tier))
                compact_later(server, tier);
        }
    } while (server->allocator->writers > 0);
    server->allocator->is_watching = false;
}

void allocator_count_writer(struct server *server, int change)
{
    struct allocator *allocator = server->allocator;
    int64_t chunks = (int64_t)logs_pool(server)->tiers[TIER_DRAM].capacity - SPARE_CHUNKS;

    allocator->writers += (unsigned)change;
    if (allocator->writers == 0)
        return;
    atomic_store(&server->control->chunk_quota, chunks / allocator->writers);
    task_start_once(&allocator->is_watching, watch_writers, server);
}

/* The chunks of a tier that are kept from the asker, because other busy writers have less than their quota.
 */
static uint64_t owed_to_others(const struct asker *asker, enum tier tier)
{
    const struct pool *pool = logs_pool(asker->server);
    const double since = seconds_now() - ACTIVE_SECONDS;
    int64_t held[MAX_WRITERS];
    int64_t others = 0;
    int64_t owed = 0;

    for (uint32_t ring = 0; ring < rings_end(asker->server); ring++) {
        const struct ring_user *other = rings_user(asker->server, ring);
        if (other && ring != asker->ring && other->write_handles > 0 && other->sealed_at > since)
            held[others++] = pool_held(pool, tier, ring);
    }
    const int64_t quota = (int64_t)pool->tiers[tier].capacity / (others + 1);
    if (pool_held(pool, tier, asker->ring) < quota)
        return 0;
    for (int64_t i = 0; i < others; i++)
        owed += held[i] < quota ? quota - held[i] : 0;
    return (uint64_t)owed;
}

/* Waits until the tier has a chunk for the asker. False if it will not. The pool grows only when nothing can
 * be evicted, so that it stays as large as the largest burst; but staged files are there to be kept. */
static bool make_room(const struct asker *asker, enum tier tier)
{
    struct server *server = asker->server;

    for (;;) {
        const bool has_room = room_in(server, tier) > owed_to_others(asker, tier);
        const bool prefers_growth = has_room && (asker->is_staging || growth_is_under_way(server));

        if (has_room && pool_available(logs_pool(server), tier) > 0)
            return true;
        if (!prefers_growth && evict_oldest(server, tier, !has_room))
            continue;
        if (has_room)
            growth_await(server);
        else if (compact_candidates(server, tier) < 2 || !compact(server, tier))
            return false;
    }
}

static int take_from(const struct asker *asker, enum tier tier, struct chunk_reply *given)
{
    struct server *server = asker->server;
    uint32_t generation;
    uint64_t chunk;

    if (needs_compaction(server, tier))
        compact(server, tier);
    do {
        if (!make_room(asker, tier))
            return -ERR_TIER_FULL;
    } while (!pool_take(logs_pool(server), tier, asker->ring + 1, &chunk, &generation));

    *given = (struct chunk_reply){chunk * CHUNK_BYTES, generation};
    return 0;
}

static void note_spill(struct server *server)
{
    if (seconds_now() - server->activity.spilled_at < WATCH_SECONDS)
        return;
    server->activity.spilled_at = seconds_now();
    eviction_ask_for_flushes(server);
}

static int refuse(const struct server *server, int error)
{
    const char *path = logs_path(server, TIER_PFS);

    error = error == -ERR_TIER_FULL ? -ENOSPC : error;
    return explain(
        error,
        "the cache is full, and its last log, %s, cannot be written: %s. Free some space there, or "
        "set UNIVISTOR_PFS_DIR",
        path ? path : "in the current folder", error_text(error));
}

int allocate_chunk(struct server *server, uint32_t ring, const struct chunk_message *asked,
                   struct chunk_reply *given)
{
    const struct asker asker = {server, ring, asked->staging};
    const struct pool_tier *tiers = logs_pool(server)->tiers;

    drain(server);
    if (asked->error && asked->failed_tier == TIER_PFS)
        return refuse(server, asked->error);
    if (asked->error && asked->failed_tier != TIER_DRAM)
        tier_give_up(server, asked->failed_tier, asked->error);
    for (enum tier tier = asked->tier; tier < TIER_PFS; tier++) {
        if (tiers[tier].capacity == 0 || tiers[tier].closed)
            continue;
        int error = take_from(&asker, tier, given);
        if (!error)
            return 0;
        if (error != -ERR_TIER_FULL)
            tier_give_up(server, tier, error);
        note_spill(server);
    }
    if (asked->staging)
        return explain(-ENOSPC, "the cache has no room for it. Raise UNIVISTOR_DRAM_SIZE, or add a tier");
    int error = tiers_make_last_log(server);
    error = error ? error : take_from(&asker, TIER_PFS, given);
    return error ? refuse(server, error) : 0;
}
