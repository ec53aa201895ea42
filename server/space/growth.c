#include "server/space/growth.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "server/member/logs.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"
#include "store/memory.h"

#include <sys/statvfs.h>

#define FIRST_CHUNKS (2 * GIB / CHUNK_BYTES)
#define GROWTH_CHUNKS 64
#define BATCH_CHUNKS 8
#define REFUSAL_SECONDS 1.0

struct growth {
    uint64_t goal; /* Chunks to have prepared. */
    bool is_under_way;
    double refused_at; /* When the machine last had no more memory. */
    struct waiters prepared;
};

struct batch {
    const struct server *server;
    uint64_t first;
    uint64_t count;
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

/* -1 where there is no choice, since the server's own cores are then on the right one. */
static int kernel_node_of(const struct control *control, uint64_t chunk)
{
    uint64_t mask = control->numa_mask;

    for (uint32_t earlier = numa_node_of(control, chunk); earlier > 0; earlier--)
        mask &= mask - 1;
    return control->numa_nodes > 1 ? __builtin_ctzll(mask) : -1;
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

static int prepare_batch(void *arg)
{
    struct batch *batch = arg;
    const struct server *server = batch->server;

    for (; batch->done < batch->count && can_spare(server, CHUNK_BYTES); batch->done++) {
        uint64_t chunk = batch->first + batch->done;
        const int node = kernel_node_of(server->control, chunk);
        bool huge = server->settings.huge_pages;

        if (pool_prepare(logs_pool(server), chunk, node, &huge) != 0)
            break;
        batch->small_pages |= !huge;
    }
    return 0;
}

static void prepare(void *arg)
{
    struct server *server = arg;
    struct growth *growth = server->growth;
    const struct pool_tier *dram = dram_of(server);

    while (dram->made < growth->goal && !server->is_stopping) {
        struct batch batch = {server, dram->made, min_u64(BATCH_CHUNKS, growth->goal - dram->made), 0, false};

        disk_run(server, LANE_OF_TIER(TIER_DRAM), prepare_batch, &batch);
        if (batch.small_pages)
            atomic_store(&server->control->small_pages, true);
        for (uint64_t i = 0; i < batch.done; i++)
            pool_add_prepared(logs_pool(server), numa_node_of(server->control, dram->made));
        if (batch.done < batch.count) {
            growth->goal = dram->made;
            growth->refused_at = seconds_now();
        }
        task_wake_all(&growth->prepared);
    }
    growth->is_under_way = false;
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
    return server->growth->is_under_way;
}

static void grow(struct server *server, uint64_t chunks)
{
    const struct pool_tier *dram = dram_of(server);
    struct growth *growth = server->growth;

    growth->goal = max_u64(growth->goal, min_u64(dram->capacity, dram->made + chunks));
    task_start_once(&growth->is_under_way, prepare, server);
}

void growth_await(struct server *server)
{
    grow(server, GROWTH_CHUNKS);
    task_wait(&server->growth->prepared);
}

void growth_start(struct server *server)
{
    const bool was_set = server->settings.source.dram_size != SOURCE_DEFAULT;

    server->growth = NEW(struct growth);
    grow(server, was_set ? dram_of(server)->capacity : FIRST_CHUNKS / (uint64_t)server->local_count);
}
