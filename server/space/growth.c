#include "server/space/growth.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "scheduler/process.h"
#include "server/member/logs.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"
#include "store/memory.h"

#include <math.h>
#include <sys/statvfs.h>

#define FIRST_CHUNKS 32
#define WISHED_CHUNKS (2 * GIB / CHUNK_BYTES)
#define GROWTH_CHUNKS 32
#define BATCH_CHUNKS 8
#define MOST_BATCHES 8 /* This many batches are prepared at a time. */
#define REFUSAL_SECONDS 1.0
#define BUSY_SECONDS 0.02 /* The first pause between two looks for an idle core. It doubles. */
#define MOST_BUSY_SECONDS 0.32

struct growth {
    uint64_t goal; /* This many chunks are to be prepared as soon as possible. */
    uint64_t wish; /* This many are to be prepared while a core is idle. */
    unsigned askers;
    bool is_preparing;
    bool is_wishing;
    bool insists;      /* Nothing is evicted before the wish has been met. */
    double refused_at; /* When the machine last had no more memory. */
    struct waiters prepared;
};

struct batch {
    struct server *server;
    struct range chunks;
    uint64_t done;
    bool small_pages;
};

static const struct pool_tier *dram_of(const struct server *server)
{
    return &logs_pool(server)->tiers[TIER_DRAM];
}

static uint32_t numa_node_of(const struct control *control, uint64_t chunk)
{
    return (uint32_t)(chunk % control->numa_nodes);
}

static int kernel_node_of(const struct control *control, uint64_t chunk)
{
    uint64_t mask = control->numa_mask;

    for (uint32_t earlier = numa_node_of(control, chunk); earlier > 0; earlier--)
        mask &= mask - 1;
    return __builtin_ctzll(mask);
}

/* The catalog, and MPI, need room in the same file system. */
static bool can_spare(const struct server *server, uint64_t bytes)
{
    struct statvfs room;

    if (fstatvfs(dram_of(server)->fd, &room) == 0 && room.f_blocks > 0) {
        const uint64_t reserve =
            max_u64(8 * MIB, min_u64(64 * MIB, (uint64_t)room.f_blocks * room.f_frsize / 2));

        if ((uint64_t)room.f_bavail * room.f_frsize < bytes + reserve)
            return false;
    }
    return memory_can_spare(bytes);
}

/* Prepares a batch on a worker. Where memory is short, it does so one chunk at a time. */
static int prepare_batch(void *arg)
{
    struct batch *batch = arg;
    const struct server *server = batch->server;
    const struct pool *pool = logs_pool(server);
    const struct range chunks = batch->chunks;
    const uint64_t step =
        can_spare(server, MOST_BATCHES * BATCH_CHUNKS * CHUNK_BYTES) ? chunks.end - chunks.start : 1;

    for (uint64_t chunk = chunks.start; server->control->numa_nodes > 1 && chunk < chunks.end; chunk++)
        memory_prefer_node(pool->memory + chunk * CHUNK_BYTES, kernel_node_of(server->control, chunk));
    for (uint64_t chunk = chunks.start; chunk < chunks.end; chunk += step) {
        bool huge = server->settings.huge_pages;

        if ((step == 1 && !can_spare(server, CHUNK_BYTES)) ||
            pool_prepare(pool, (struct range){chunk, chunk + step}, &huge) != 0)
            break;
        batch->small_pages |= !huge;
        batch->done += step;
    }
    return 0;
}

static void run_batch(void *arg, size_t index)
{
    struct batch *batch = &((struct batch *)arg)[index];

    disk_run(batch->server, LANE_OF_TIER(TIER_DRAM), prepare_batch, batch);
}

/* Adds the prepared chunks to the pool. Returns false if the machine has refused some of the batch. */
static bool add_batch(struct server *server, const struct batch *batch)
{
    if (batch->small_pages)
        atomic_store(&server->control->small_pages, true);
    for (uint64_t i = 0; i < batch->done; i++)
        pool_add_prepared(logs_pool(server), numa_node_of(server->control, dram_of(server)->made));
    return batch->chunks.start + batch->done == batch->chunks.end;
}

/* Prepares one batch for each writer that waits, side by side, since such a writer leaves its core to a
 * worker. */
static void prepare_round(struct server *server)
{
    struct growth *growth = server->growth;
    const size_t most = can_spare(server, MOST_BATCHES * BATCH_CHUNKS * CHUNK_BYTES)
                            ? min_u64(max_u64(growth->askers, 1), MOST_BATCHES)
                            : 1;
    struct batch batches[MOST_BATCHES];
    size_t count = 0;

    for (uint64_t first = dram_of(server)->made; count < most && first < growth->goal; first += BATCH_CHUNKS)
        batches[count++] =
            (struct batch){server, {first, min_u64(first + BATCH_CHUNKS, growth->goal)}, 0, false};
    task_for_each(count, run_batch, batches);
    for (size_t i = 0; i < count; i++) {
        if (!add_batch(server, &batches[i])) {
            growth->goal = growth->wish = dram_of(server)->made;
            growth->refused_at = seconds_now();
            break;
        }
    }
}

static void prepare(void *arg)
{
    struct server *server = arg;
    struct growth *growth = server->growth;

    while (dram_of(server)->made < growth->goal && !server->is_stopping) {
        prepare_round(server);
        task_wake_all(&growth->prepared);
    }
    growth->is_preparing = false;
    task_wake_all(&growth->prepared);
}

uint64_t growth_left(const struct server *server)
{
    const double refused_at = server->growth->refused_at;

    if (server->is_stopping || (refused_at > 0 && seconds_now() - refused_at < REFUSAL_SECONDS))
        return 0;
    return dram_of(server)->capacity - dram_of(server)->made;
}

bool growth_is_under_way(const struct server *server)
{
    return server->growth->is_preparing || server->growth->is_wishing;
}

void growth_insist(struct server *server)
{
    server->growth->insists = true;
}

bool growth_comes_first(const struct server *server)
{
    return server->growth->insists && dram_of(server)->made < server->growth->wish;
}

static void grow(struct server *server, uint64_t chunks)
{
    const struct pool_tier *dram = dram_of(server);
    struct growth *growth = server->growth;

    growth->goal = max_u64(growth->goal, min_u64(dram->capacity, dram->made + chunks));
    task_start_once(&growth->is_preparing, prepare, server);
}

void growth_await(struct server *server)
{
    server->growth->askers++;
    grow(server, max_u64(GROWTH_CHUNKS, server->growth->askers * BATCH_CHUNKS));
    task_wait(&server->growth->prepared);
    server->growth->askers--;
}

/* Fresh memory can cost seconds of processor time for each GiB, and the job may never need it. */
static void grow_while_idle(void *arg)
{
    struct server *server = arg;
    struct growth *growth = server->growth;
    double pause = BUSY_SECONDS;

    while (dram_of(server)->made < growth->wish && !server->is_stopping) {
        if (growth->is_preparing) {
            task_wait(&growth->prepared);
        } else if (has_idle_core()) {
            grow(server, min_u64(BATCH_CHUNKS, growth->wish - dram_of(server)->made));
            pause = BUSY_SECONDS;
        } else {
            task_sleep(pause);
            pause = fmin(2 * pause, MOST_BUSY_SECONDS);
        }
    }
    growth->is_wishing = false;
}

void growth_start(struct server *server)
{
    const bool was_set = server->settings.source.dram_size != SOURCE_DEFAULT;
    struct growth *growth = server->growth = NEW(struct growth);

    growth->wish = min_u64(dram_of(server)->capacity,
                           was_set ? UINT64_MAX : WISHED_CHUNKS / (uint64_t)server->local_count);
    growth->insists = was_set;
    grow(server, FIRST_CHUNKS);
    task_start_once(&growth->is_wishing, grow_while_idle, server);
}
