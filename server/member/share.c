#include "server/member/share.h"

#include "common/clock.h"
#include "flush/pace.h"
#include "flush/writer.h"
#include "server/hosts/placement.h"
#include "server/member/gather.h"
#include "server/member/private.h"
#include "server/member/spares.h"
#include "server/runtime/disk.h"
#include "server/runtime/orders.h"

#include <math.h>

#define LARGE_AT_A_TIME 2     /* On each file system. More would only make the disk seek. */
#define SLICE_SECONDS 0.05    /* A share that sleeps notices this soon that it was cancelled. */
#define SPILL_SECONDS 1.0     /* After a spill, applications need the flush more than the cores. */
#define PROGRESS_COUNTERS 251 /* File systems that share one hide each other's stalls. */

struct share {
    struct member *member;
    const struct share_terms *terms;
    const uint16_t *holders;
    struct range *damage;
    struct share *prev, *next; /* Among the large ones. */
};

struct shares {
    struct pace pace;
    unsigned running;
    struct share *large;
    struct waiters large_ended;
    double busy_since;
    _Atomic uint64_t bytes; /* Counted by the workers. */
    double seconds;
    uint64_t progress[PROGRESS_COUNTERS];
};

/* A write that a worker is making. */
struct flight {
    struct shares *shares;
    int (*work)(void *job);
    void *job;
    uint64_t bytes;
    struct disk_job *begun;
};

void shares_start(struct server *server)
{
    server->shares = NEW(struct shares);
}

struct share_totals shares_totals(const struct server *server)
{
    const struct shares *shares = server->shares;

    return (struct share_totals){
        shares->bytes, shares->seconds + (shares->running ? seconds_now() - shares->busy_since : 0)};
}

uint64_t shares_progress(const struct server *server, uint64_t system)
{
    return server->shares->progress[system % PROGRESS_COUNTERS];
}

void shares_count_progress(struct server *server, uint64_t system)
{
    server->shares->progress[system % PROGRESS_COUNTERS]++;
}

void share_cancel(struct member *member, uint64_t attempt)
{
    member->cancelled_attempt = max_u64(member->cancelled_attempt, attempt);
    task_wake_all(&member->server->shares->large_ended);
}

void share_hurry(struct member *member, uint64_t attempt)
{
    member->urgent_attempt = max_u64(member->urgent_attempt, attempt);
}

static bool is_cancelled(const struct share *share)
{
    return share->member->cancelled_attempt >= share->terms->attempt;
}

static int gather(void *arg, struct range range, struct flush_block *block)
{
    const struct share *share = arg;

    int error = is_cancelled(share) ? -ERR_CANCELLED
                                    : gather_block(share->member, share->terms, range, block, share->damage);

    return error ? error : spare_fill(share->member, range, block);
}

static void release(void *arg, const struct flush_block *block)
{
    gather_release(((const struct share *)arg)->member->server, block);
}

/* Asks all holders for their next dirty byte, so that a hole of any length costs one broadcast. */
static uint64_t next_dirty(void *arg, uint64_t offset)
{
    const struct share *share = arg;
    const struct share_terms *terms = share->terms;
    struct report *reports =
        order_give(share->member->server, share->holders, terms->holder_count, share->member->id, 0,
                   ORDER_TO(next_dirty, offset, terms->newer_than));
    uint64_t next = OFFSET_LIMIT;

    for (size_t i = 0; i < terms->holder_count; i++)
        next = min_u64(next, reports[i].status ? offset : reports[i].answer.next_dirty.offset);
    free(reports);
    return next;
}

static void keep_pace(const struct share *share, uint64_t bytes)
{
    const struct member *member = share->member;
    struct server *server = member->server;
    double now = seconds_now();
    const bool yields = !share->terms->urgent && member->urgent_attempt < share->terms->attempt &&
                        now - server->activity.written_at < PACE_QUIET_SECONDS &&
                        now - server->activity.spilled_at > SPILL_SECONDS;
    const double until = pace_block(&server->shares->pace, now, bytes,
                                    (double)server->settings.flush_rate / server->local_count, yields);

    for (; until - now > 1e-3 && !is_cancelled(share); now = seconds_now())
        task_sleep(fmin(until - now, SLICE_SECONDS));
}

void shares_keep_pace(struct server *server, uint64_t bytes)
{
    const double now = seconds_now();
    const double until = pace_block(&server->shares->pace, now, bytes,
                                    (double)server->settings.flush_rate / server->local_count, false);

    if (until - now > 1e-3)
        task_sleep(until - now);
}

void shares_count_flushed(struct server *server, uint64_t bytes)
{
    server->shares->bytes += bytes;
}

static int work_and_count(void *arg)
{
    const struct flight *flight = arg;
    int error = flight->work(flight->job);

    if (!error)
        flight->shares->bytes += flight->bytes;
    return error;
}

static void *begin(void *arg, int (*work)(void *job), void *job, uint64_t bytes)
{
    const struct share *share = arg;
    struct server *server = share->member->server;
    struct flight *flight = NEW(struct flight);

    if (bytes > 0)
        keep_pace(share, bytes);
    *flight = (struct flight){server->shares, work, job, bytes, NULL};
    flight->begun = disk_begin(server, share->member->lane, work_and_count, flight);
    return flight;
}

static int end(void *arg, void *begun)
{
    const struct share *share = arg;
    struct flight *flight = begun;
    int error = disk_end(flight->begun);

    shares_count_progress(share->member->server, share->member->key.system);
    free(flight);
    return error;
}

static int write_with(int (*writer)(const struct writer_host *, const struct writer_task *, int),
                      struct share *share, uint32_t place, int fd)
{
    const struct share_terms *terms = share->terms;
    const struct server *server = share->member->server;
    const struct writer_host host = {share, gather, next_dirty, begin, end, release};
    const struct range units = flush_plan_share(&terms->plan, place);
    const struct writer_task task = {
        .range = terms->range,
        .plan = terms->alone ? NULL : &terms->plan,
        .place = place,
        .rate = server->settings.flush_rate,
        .stripe = terms->plan.osts > 0 ? terms->plan.unit : 0,
        .osts = (uint32_t)min_u64(terms->plan.osts, terms->alone ? UINT64_MAX : units.end - units.start),
        .descriptors = share->member->writer_fds};
    struct shares *shares = server->shares;

    if (shares->running++ == 0)
        shares->busy_since = seconds_now();
    int error = writer(&host, &task, fd);
    if (--shares->running == 0)
        shares->seconds += seconds_now() - shares->busy_since;
    return error;
}

static unsigned large_in_lane(const struct shares *shares, uint64_t lane)
{
    unsigned count = 0;

    for (const struct share *share = shares->large; share; share = share->next)
        count += share->member->lane == lane;
    return count;
}

int share_write_body(struct member *member, const struct share_terms *terms, const uint16_t *holders,
                     int file, struct range *damage)
{
    struct server *server = member->server;
    struct shares *shares = server->shares;
    struct share share = {.member = member, .terms = terms, .holders = holders, .damage = damage};
    uint32_t place = 0;

    while (!terms->alone && holders[place] != server->rank)
        place++;
    if (terms->range.end < FLUSH_BLOCK_BYTES)
        return write_with(writer_write_body, &share, place, file);

    while (large_in_lane(shares, member->lane) >= LARGE_AT_A_TIME && !is_cancelled(&share))
        task_wait(&shares->large_ended);
    if (!shares->large)
        placement_count_flush(server, true);
    DL_APPEND(shares->large, &share);
    int error = write_with(writer_write_body, &share, place, file);
    DL_DELETE(shares->large, &share);
    if (!shares->large)
        placement_count_flush(server, false);
    task_wake_all(&shares->large_ended);
    return error;
}

int share_write_end(struct member *member, const struct share_terms *terms, const uint16_t *holders,
                    int target, struct range *damage)
{
    struct share share = {.member = member, .terms = terms, .holders = holders, .damage = damage};

    return write_with(writer_write_end, &share, 0, target);
}
