/* Decides where the next chunk comes from: what is free, what can be prepared, what can be evicted or
 * compacted, and last the next tier. */
#include "server/home.h"
#include "server/member.h"

#include "store/memory.h"

#include <sys/statvfs.h>

#define FIRST_CHUNKS (2 * GIB / CHUNK_BYTES)
#define GROWTH_CHUNKS 64
#define BATCH_CHUNKS 8
#define SPARE_CHUNKS 2 /* Writers ask for the last ones, so that compaction has somewhere to go. */
#define COMPACT_FROM 8
#define WATCH_SECONDS 0.05
#define ACTIVE_SECONDS 1.0
#define REFUSAL_SECONDS 1.0

struct batch {
    struct server *server;
    uint64_t first;
    uint64_t count;
    uint64_t done;
    bool small_pages;
};

static uint32_t lane_of(const struct control *control, uint64_t chunk)
{
    return (uint32_t)(chunk % control->lane_count);
}

/* The catalog, and MPI, need room in the same file system. */
static bool can_spare(const struct server *server, uint64_t bytes)
{
    struct statvfs room;

    if (fstatvfs(server->pool.tiers[TIER_DRAM].fd, &room) == 0 && room.f_blocks > 0 &&
        (uint64_t)room.f_bavail * room.f_frsize <
            bytes + run_dir_reserve((uint64_t)room.f_blocks * room.f_frsize))
        return false;
    return memory_can_spare(bytes);
}

static int prepare_batch(void *arg)
{
    struct batch *batch = arg;
    const struct server *server = batch->server;

    for (; batch->done < batch->count && can_spare(server, CHUNK_BYTES); batch->done++) {
        uint64_t chunk = batch->first + batch->done;
        int node = server->control->lane_count > 1 ? (int)lane_of(server->control, chunk) : -1;
        bool huge = server->settings.huge_pages;

        if (pool_prepare(&server->pool, chunk, node, &huge) != 0)
            break;
        batch->small_pages |= !huge;
    }
    return 0;
}

static void prepare(void *arg)
{
    struct server *server = arg;
    struct space *space = &server->space;
    const struct pool_tier *dram = &server->pool.tiers[TIER_DRAM];

    while (dram->made < space->goal && !server->lifetime.frozen) {
        struct batch batch = {server, dram->made, min_u64(BATCH_CHUNKS, space->goal - dram->made), 0, false};

        task_offload(prepare_batch, &batch);
        if (batch.small_pages)
            atomic_store(&server->control->small_pages, true);
        for (uint64_t i = 0; i < batch.done; i++)
            pool_add_prepared(&server->pool, lane_of(server->control, dram->made));
        if (batch.done < batch.count) {
            space->goal = dram->made;
            space->refused_at = seconds_now();
        }
        task_wake_all(&space->prepared);
    }
    space->preparing = false;
    task_wake_all(&space->prepared);
}

/* Chunks that could still be prepared. */
static uint64_t growth_left(const struct server *server, enum tier tier)
{
    const struct pool_tier *dram = &server->pool.tiers[TIER_DRAM];
    bool refused = server->space.refused_at > 0 && seconds_now() - server->space.refused_at < REFUSAL_SECONDS;

    return tier != TIER_DRAM || refused || server->lifetime.frozen ? 0 : dram->capacity - dram->made;
}

static void grow(struct server *server, uint64_t chunks)
{
    const struct pool_tier *dram = &server->pool.tiers[TIER_DRAM];

    server->space.goal = max_u64(server->space.goal, min_u64(dram->capacity, dram->made + chunks));
    if (!server->space.preparing)
        task_start(prepare, server);
    server->space.preparing = true;
}

void space_start(struct server *server)
{
    bool was_set = server->settings.source.dram_size != SOURCE_DEFAULT;

    grow(server,
         was_set ? server->pool.tiers[TIER_DRAM].capacity : FIRST_CHUNKS / (uint64_t)server->local_count);
}

static bool is_short(const struct server *server, enum tier tier)
{
    return pool_available(&server->pool, tier) + growth_left(server, tier) <= SPARE_CHUNKS;
}

static void tidy(struct server *server, enum tier tier)
{
    size_t sparse = server->pool.sparse.count;

    if (sparse >= COMPACT_FROM || (sparse > 1 && is_short(server, tier)))
        compact(server);
}

/* Writers send nothing while they have chunks, so the server looks for itself. */
static void watch_writers(void *arg)
{
    struct server *server = arg;

    do {
        task_sleep(WATCH_SECONDS);
        settle(server);
        tidy(server, TIER_DRAM);
    } while (server->space.writers > 0);
    server->space.watching = false;
}

void space_count_writer(struct server *server, int change)
{
    struct space *space = &server->space;
    int64_t chunks = (int64_t)server->pool.tiers[TIER_DRAM].capacity - SPARE_CHUNKS;

    space->writers += (unsigned)change;
    if (space->writers == 0)
        return;
    atomic_store(&server->control->chunk_quota, chunks / space->writers);
    if (!space->watching)
        task_start(watch_writers, server);
    space->watching = true;
}

/* The chunks of a tier that are kept from `asker`, because other busy writers have less than their share. */
static uint64_t owed_to_others(const struct session *asker, enum tier tier)
{
    const struct server *server = asker->server;
    const uint32_t rings = atomic_load(&server->control->ring_count);
    const double since = seconds_now() - ACTIVE_SECONDS;
    int64_t held[MAX_WRITERS];
    int64_t others = 0;
    int64_t owed = 0;

    for (uint32_t ring = 0; ring < rings; ring++) {
        const struct session *other = server->ring_owners[ring];
        if (other && other != asker && other->write_handles > 0 && other->sealed_at > since)
            held[others++] = pool_held(&server->pool, tier, ring);
    }
    int64_t share = (int64_t)server->pool.tiers[tier].capacity / (others + 1);
    if (pool_held(&server->pool, tier, (uint32_t)asker->ring) < share)
        return 0;
    for (int64_t i = 0; i < others; i++)
        owed += held[i] < share ? share - held[i] : 0;
    return (uint64_t)owed;
}

/* Waits until the tier has a chunk for the session. False if it will not. The pool grows only when nothing
 * can be evicted, so that it stays as large as the largest burst; but staged files are there to be kept. */
static bool make_room(struct session *session, enum tier tier, bool staging)
{
    struct server *server = session->server;

    for (;;) {
        uint64_t available = pool_available(&server->pool, tier);
        bool has_room = available + growth_left(server, tier) > owed_to_others(session, tier);

        if (has_room && available > 0)
            return true;
        if (!(has_room && (staging || server->space.preparing)) && evict_oldest(server, tier, !has_room))
            continue;
        if (has_room) {
            grow(server, GROWTH_CHUNKS);
            task_wait(&server->space.prepared);
        } else if (server->pool.sparse.count < 2 || !compact(server)) {
            return false;
        }
    }
}

/* Files that stay open are written back, so that their space can be used again. */
static void note_spill(struct server *server)
{
    if (seconds_now() - server->space.spilled_at < WATCH_SECONDS)
        return;
    server->space.spilled_at = seconds_now();
    for (struct member *member = server->holding; member; member = member->next) {
        if (member->mode == FLUSH_ASYNC && member->write_handles > 0 && member->dirty >= CHUNK_BYTES &&
            !member->asked_for_flush) {
            member->asked_for_flush = true;
            peer_post(server, file_home(member->id), TO_PEER(home_notice, member->id, NOTE_NEEDS_SPACE));
        }
    }
}

static int take_from(struct request *request, enum tier tier, bool staging)
{
    struct server *server = request->server;
    uint32_t generation;
    uint64_t chunk;
    int error = tier == TIER_PFS ? tiers_make_last_log(server) : 0;

    if (error)
        return error;
    tidy(server, tier);
    do {
        if (!make_room(request->session, tier, staging))
            return -EAGAIN;
        error = pool_take(&server->pool, tier, (uint32_t)request->session->ring + 1, &chunk, &generation);
    } while (error == -EAGAIN);
    return error ? error
                 : reply_with(request, &(struct chunk_reply){chunk * CHUNK_BYTES, generation},
                              sizeof(struct chunk_reply));
}

static int no_room(const struct server *server, int error)
{
    error = error == -EAGAIN ? -ENOSPC : error;
    return explain(
        error,
        "the cache is full, and its last log, %s, cannot be written: %s. Free some space there, or "
        "set UNIVISTOR_PFS_DIR",
        server->space.logs[TIER_PFS] ? server->space.logs[TIER_PFS] : "in the current folder",
        strerror(-error));
}

int on_chunk(struct request *request, const struct chunk_message *message)
{
    struct server *server = request->server;

    if (request->session->ring < 0 || message->tier >= TIER_COUNT || message->failed_tier >= TIER_COUNT ||
        message->error > 0 || message->error < -EHWPOISON)
        return -EINVAL;
    settle(server);
    if (message->error && message->failed_tier == TIER_PFS)
        return no_room(server, message->error);
    if (message->error && message->failed_tier != TIER_DRAM)
        tier_give_up(server, message->failed_tier, message->error);
    for (enum tier tier = message->tier; tier < TIER_PFS; tier++) {
        if (server->pool.tiers[tier].capacity == 0 || server->pool.tiers[tier].closed)
            continue;
        int error = take_from(request, tier, message->staging);
        if (!error)
            return 0;
        if (error != -EAGAIN)
            tier_give_up(server, tier, error);
        note_spill(server);
    }
    if (message->staging)
        return explain(-ENOSPC, "the cache has no room for it. Raise UNIVISTOR_DRAM_SIZE, or add a tier");
    int error = take_from(request, TIER_PFS, false);
    return error ? no_room(server, error) : 0;
}
