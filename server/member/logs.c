#include "server/member/logs.h"

#include "common/fatal.h"
#include "common/file_key.h"
#include "server/member/loans.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"
#include "store/log_file.h"
#include "store/memory.h"
#include "store/names.h"

#include <fcntl.h>

/* A reader remembers the records of the chunks that it read last, so idle ones are kept. */
struct idle_reader {
    struct log_reader reader;
    struct idle_reader *next;
};

struct logs {
    struct pool pool;
    int control_fd;
    char *paths[TIER_COUNT];
    struct idle_reader *readers;
    bool is_punching;
};

struct planned_read {
    uint64_t address;
    struct log_span span;
    char *into;
};

int logs_start(struct server *server, const uint64_t chunks[TIER_COUNT], uint64_t numa_mask)
{
    struct logs *logs = server->logs = NEW(struct logs);
    char path[PATH_MAX];

    run_file_path(path, server->folder, server->run, server->rank, RUN_POOL);
    /* This lock tells recovery that the server lives. Clients get another descriptor, since they would
     * otherwise keep the lock alive. */
    int lock = lock_file(path);
    int fd = lock < 0 ? lock : file_reopen(lock, O_RDWR);
    if (fd < 0)
        return fd;
    must_set_text(&logs->paths[TIER_DRAM], path);
    logs->control_fd = control_create(chunks, numa_mask, &server->control);
    return logs->control_fd < 0 ? logs->control_fd : pool_init(&logs->pool, server->control, server->run, fd);
}

struct pool *logs_pool(const struct server *server)
{
    return &server->logs->pool;
}

int logs_control_fd(const struct server *server)
{
    return server->logs->control_fd;
}

void logs_add(struct server *server, enum tier tier, const char *path, int fd)
{
    server->logs->pool.tiers[tier].fd = fd;
    must_set_text(&server->logs->paths[tier], path);
}

const char *logs_path(const struct server *server, enum tier tier)
{
    return server->logs ? server->logs->paths[tier] : NULL;
}

struct chunk_job {
    const struct pool *pool;
    uint64_t chunk;
};

static int punch(void *arg)
{
    const struct chunk_job *job = arg;

    pool_punch(job->pool, job->chunk);
    return 0;
}

static void punch_retired(void *arg)
{
    struct server *server = arg;
    struct pool *pool = logs_pool(server);

    for (struct chunk_job job = {pool, 0}; pool_next_retired(pool, &job.chunk);) {
        disk_run(server, LANE_OF_TIER(TIER_PFS), punch, &job);
        pool_reinstate(pool, job.chunk);
    }
    server->logs->is_punching = false;
}

void logs_reclaim(struct server *server)
{
    pool_reclaim(logs_pool(server));
    if (logs_pool(server)->retired.count > 0)
        task_start_once(&server->logs->is_punching, punch_retired, server);
}

void read_plan_add(struct read_plan *plan, uint64_t file, const struct extent *piece, char *into)
{
    struct pool *pool = logs_pool(plan->server);
    struct control *control = pool->control;
    const enum tier tier = control_tier(control, piece->address);

    if (piece->address >= ADDRESS_LOANED) {
        loan_retain(plan->server, piece->address, 1);
        APPEND(plan->loans, plan->loan_count, piece->address);
        APPEND(plan->lent, plan->lent_count,
               (struct lent_read){loan_locate(plan->server, file, piece), into});
    } else if (tier == TIER_DRAM && plan->streams) {
        stream_copy(into, pool->memory + piece->address, piece->length);
    } else if (tier == TIER_DRAM) {
        memcpy(into, pool->memory + piece->address, piece->length);
    } else {
        const struct log_span span = {
            .fd = pool->tiers[tier].fd,
            .position = control_position(control, piece->address),
            .length = piece->length,
            .file = file,
            .offset = piece->offset,
            .version = atomic_load(&control->chunks[piece->address / CHUNK_BYTES].freed_at)};
        pool_pin(pool, piece->address);
        APPEND(plan->reads, plan->count, (struct planned_read){piece->address, span, into});
    }
}

/* The reads of a plan that lie in one log. */
struct read_job {
    const struct read_plan *plan;
    int fd;
    struct log_reader *reader;
    struct range failed;
};

static int read_log(void *arg)
{
    struct read_job *job = arg;
    int error = 0;

    for (size_t i = 0; !error && i < job->plan->count; i++) {
        const struct planned_read *read = &job->plan->reads[i];

        error = read->span.fd == job->fd ? log_read(job->reader, read->span, read->into) : 0;
        job->failed = (struct range){read->span.offset, read->span.offset + read->span.length};
    }
    return error;
}

static int read_tier(const struct read_plan *plan, enum tier tier, struct range *failed)
{
    struct logs *logs = plan->server->logs;
    struct idle_reader *idle = logs->readers ? logs->readers : NEW(struct idle_reader);
    struct read_job job = {.plan = plan, .fd = logs->pool.tiers[tier].fd, .reader = &idle->reader};

    logs->readers = idle->next;
    int error = disk_run(plan->server, LANE_OF_TIER(tier), read_log, &job);
    LL_PREPEND(logs->readers, idle);
    if (error)
        *failed = job.failed;
    return error;
}

static int read_loans(struct read_plan *plan, struct range *failed)
{
    const int error = lent_reads_run(plan->server, plan->lent, plan->lent_count);

    if (error)
        *failed = (struct range){OFFSET_LIMIT, 0};
    for (size_t i = 0; i < plan->lent_count; i++) {
        const struct lent_span *span = &plan->lent[i].span;

        if (error)
            *failed = (struct range){min_u64(failed->start, span->offset),
                                     max_u64(failed->end, span->offset + span->length)};
        loan_release(plan->server, plan->loans[i], 1);
    }
    free(plan->lent);
    free(plan->loans);
    return error;
}

int read_plan_finish(struct read_plan *plan, struct range *failed)
{
    bool is_read[TIER_COUNT] = {0};
    int error = read_loans(plan, failed);

    if (plan->count == 0)
        return error;
    for (size_t i = 0; !error && i < plan->count; i++) {
        const enum tier tier = control_tier(plan->server->control, plan->reads[i].address);

        error = is_read[tier] ? 0 : read_tier(plan, tier, failed);
        is_read[tier] = true;
    }
    for (size_t i = 0; i < plan->count; i++)
        pool_unpin(logs_pool(plan->server), plan->reads[i].address);
    logs_reclaim(plan->server);
    free(plan->reads);
    return error;
}
