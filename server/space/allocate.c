#include "server/space/allocate.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "server/member/copies.h"
#include "server/member/drain.h"
#include "server/member/eviction.h"
#include "server/member/logs.h"
#include "server/member/rings.h"
#include "server/member/room.h"
#include "server/runtime/request.h"
#include "server/runtime/task.h"
#include "server/space/compact.h"
#include "server/space/growth.h"
#include "server/space/overflow.h"
#include "server/space/tiers.h"

#define SPARE_CHUNKS 2 /* Writers must ask for the last ones, so that compaction has somewhere to go. */
#define COMPACT_FROM 8
#define WATCH_SECONDS 0.05
#define LOOK_AHEAD_SECONDS 0.005 /* A look goes through all files that are not on disk. */
#define ACTIVE_SECONDS 1.0

struct allocator {
    unsigned writers;
    bool is_watching;
    struct room *room;
    double looked_ahead_at;
    struct waiters waiting; /* Writers that have no room. */
};

struct asker {
    struct server *server;
    uint32_t ring;
    bool is_staging;
    enum tier first_tier;
    uint64_t file;
};

static void wake_writers(void *allocator)
{
    task_wake_all(&((struct allocator *)allocator)->waiting);
}

void allocator_start(struct server *server)
{
    struct allocator *allocator = server->allocator = NEW(struct allocator);

    allocator->room = room_create(server, wake_writers, allocator);
    eviction_listen(server, wake_writers, allocator);
    logs_pool(server)->on_freed = wake_writers;
    logs_pool(server)->arg = allocator;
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

/* Has open files flushed once they take half of a tier. The disk then works on one half while the writers
 * fill the other. */
static void look_ahead(struct server *server, double unless_within)
{
    if (seconds_now() - server->allocator->looked_ahead_at < unless_within)
        return;
    server->allocator->looked_ahead_at = seconds_now();
    for (enum tier tier = 0; tier < TIER_PFS; tier++) {
        const struct pool_tier *log = &logs_pool(server)->tiers[tier];
        const uint64_t left = room_in(server, tier);

        /* Records take room too, so a tier can be full of far fewer dirty bytes than it could hold. */
        if (log->sealed > 0 && left <= log->capacity / 2)
            room_ask_ahead(server->allocator->room, tier,
                           eviction_has_candidates(server, tier) ? log->capacity * CHUNK_BYTES / 2 : 0);
    }
}

/* Writers send nothing while they have chunks, so this task drains their rings at intervals. It also wakes
 * those that wait, since some reasons to wait end with time. */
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
        look_ahead(server, 0);
        wake_writers(server->allocator);
    } while (server->allocator->writers > 0 || server->activity.waiting_writers > 0);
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

/* Waits until the tier has a chunk for the asker. Returns false if none will come. The pool grows only when
 * nothing can be evicted, so that it stays as large as the largest burst. For staging it grows first, since
 * staged files are meant to stay in the cache. */
static bool make_room(const struct asker *asker, enum tier tier)
{
    struct server *server = asker->server;

    for (;;) {
        const bool has_room = room_in(server, tier) > owed_to_others(asker, tier);
        const bool prefers_growth =
            has_room && (asker->is_staging || (tier == TIER_DRAM && growth_comes_first(server)));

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

/* Takes a chunk from the fastest of the node's own tiers, after moving some of that tier's bytes to a storage
 * server. */
static int take_after_overflow(const struct asker *asker, struct chunk_reply *given)
{
    const struct pool_tier *tiers = logs_pool(asker->server)->tiers;
    enum tier tier = asker->first_tier;

    while (tier < TIER_BB && (tiers[tier].sealed == 0 || tiers[tier].closed))
        tier++;
    while (tier < TIER_BB && !asker->is_staging && overflow_make_room(asker->server, tier)) {
        if (take_from(asker, tier, given) == 0)
            return 0;
    }
    return -ERR_TIER_FULL;
}

/* Takes a chunk from any tier but the last log. */
static int take_from_cache(const struct asker *asker, struct chunk_reply *given)
{
    struct server *server = asker->server;
    const struct pool_tier *tiers = logs_pool(server)->tiers;

    for (enum tier tier = asker->first_tier; tier < TIER_PFS; tier++) {
        if (tier == TIER_BB && take_after_overflow(asker, given) == 0)
            return 0;
        if (tiers[tier].capacity == 0 || tiers[tier].closed)
            continue;
        if (take_from(asker, tier, given) == 0)
            return 0;
        server->activity.spilled_at = seconds_now();
    }
    return -ERR_TIER_FULL;
}

/* Waits until there may be room, and no longer than WATCH_SECONDS. */
static void await_change(const struct asker *asker)
{
    struct server *server = asker->server;
    const double began = seconds_now();

    /* A writer that waits counts as busy, so that it keeps its claim to its quota. */
    rings_user(server, asker->ring)->sealed_at = began;
    server->activity.waiting_writers++;
    task_start_once(&server->allocator->is_watching, watch_writers, server);
    task_wait(&server->allocator->waiting);
    server->activity.waiting_writers--;
    server->activity.waited_seconds += seconds_now() - began;
}

/* Waits for as long as a flush, or the sending of copies, can be expected to make room. */
static int take_or_wait(const struct asker *asker, struct chunk_reply *given)
{
    struct server *server = asker->server;
    struct room_wait wait = room_wait_begin(server, asker->file, asker->first_tier);

    for (;;) {
        if (server->is_stopping || rings_user(server, asker->ring)->has_left)
            return refuse_when_stopping();
        if (take_from_cache(asker, given) == 0)
            return 0;
        if (asker->is_staging)
            return explain(-ENOSPC, "the cache has no room for it. Raise UNIVISTOR_DRAM_SIZE, or add a tier");
        /* The search may have waited, and the last flush may have ended meanwhile. */
        if (!room_is_coming(server->allocator->room, &wait) && !copies_are_under_way(server))
            return take_from_cache(asker, given);
        await_change(asker);
    }
}

static int refuse(const struct server *server, int error)
{
    const char *path = logs_path(server, TIER_PFS);

    error = error == -ERR_TIER_FULL ? -ENOSPC : error;
    return explain(error, "the cache is full, and its last log, %s, cannot be written: %s. %s",
                   path ? path : "in the current folder", error_text(error),
                   error == -EFBIG ? "Raise `ulimit -f`" : "Free some space there, or set UNIVISTOR_PFS_DIR");
}

int allocate_chunk(struct server *server, uint32_t ring, const struct chunk_message *asked,
                   struct chunk_reply *given)
{
    const struct asker asker = {server, ring, asked->staging, asked->tier, asked->file};

    drain(server);
    if (asked->staging)
        growth_insist(server);
    if (asked->error && asked->failed_tier == TIER_PFS)
        return refuse(server, asked->error);
    if (asked->error && asked->failed_tier != TIER_DRAM)
        tier_give_up(server, asked->failed_tier, asked->error);
    int error = take_or_wait(&asker, given);
    look_ahead(server, LOOK_AHEAD_SECONDS);
    if (error != -ERR_TIER_FULL)
        return error;
    error = tiers_make_last_log(server);
    error = error ? error : take_from(&asker, TIER_PFS, given);
    return error ? refuse(server, error) : 0;
}
