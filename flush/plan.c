#include "flush/plan.h"

#include <stdlib.h>

/* 2^47 units times 2^32 servers does not fit 64 bits. */
typedef unsigned __int128 wide;

struct flush_plan flush_plan_make(uint64_t size, uint32_t servers, uint64_t unit, uint32_t osts)
{
    uint64_t units = max_u64(round_up(size, unit) / unit, 1);
    servers = servers ? servers : 1;
    /* Two clients that write to one OST object take its extent lock from each other. */
    bool own_osts = osts >= servers && servers > 1;
    return (struct flush_plan){
        .unit = unit,
        .size = size,
        .period = own_osts ? min_u64(osts, units) : units,
        .osts = osts,
        .servers = servers,
    };
}

static int by_centre(const void *left, const void *right)
{
    const struct flush_holder *a = left;
    const struct flush_holder *b = right;
    if (a->centre != b->centre)
        return a->centre < b->centre ? -1 : 1;
    return (int)a->server - (int)b->server;
}

void flush_plan_sort(struct flush_holder *holders, size_t count)
{
    if (count > 1)
        qsort(holders, count, sizeof *holders, by_centre);
}

/* A unit goes to the server whose even share of the period holds the unit's middle. */
uint32_t flush_plan_writer(const struct flush_plan *plan, uint64_t offset)
{
    uint64_t place = offset / plan->unit % plan->period;
    return (uint32_t)((2 * (wide)place + 1) * plan->servers / (2 * (wide)plan->period));
}

/* The inverse of `flush_plan_writer`: the first place in a period that goes to `writer` or a later one. */
static uint64_t share_start(const struct flush_plan *plan, uint64_t writer)
{
    return (uint64_t)((2 * (wide)writer * plan->period + plan->servers - 1) / (2 * (wide)plan->servers));
}

struct range flush_plan_share(const struct flush_plan *plan, uint32_t writer)
{
    if (writer >= plan->servers)
        return (struct range){0, 0};
    return (struct range){share_start(plan, writer), share_start(plan, (uint64_t)writer + 1)};
}

uint64_t flush_plan_share_bytes(const struct flush_plan *plan, uint32_t writer)
{
    struct range share = flush_plan_share(plan, writer);
    struct range bytes = {share.start * plan->unit, share.end * plan->unit};
    uint64_t period_bytes = plan->period * plan->unit;
    struct range rest = range_intersect(bytes, (struct range){0, plan->size % period_bytes});
    return plan->size / period_bytes * (bytes.end - bytes.start) +
           (range_is_empty(rest) ? 0 : rest.end - rest.start);
}

uint64_t flush_plan_next(const struct flush_plan *plan, uint32_t writer, uint64_t offset)
{
    struct range share = flush_plan_share(plan, writer);
    if (offset >= plan->size || range_is_empty(share))
        return max_u64(offset, plan->size);

    uint64_t index = offset / plan->unit;
    uint64_t place = index % plan->period;
    if (place >= share.start && place < share.end)
        return offset;
    wide next = (wide)(index - place + share.start + (place < share.start ? 0 : plan->period)) * plan->unit;
    return next < plan->size ? (uint64_t)next : plan->size;
}
