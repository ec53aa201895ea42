#include "flush/layout.h"

#include <stdlib.h>

/* 2^47 units times 2^32 servers does not fit 64 bits. */
typedef unsigned __int128 wide;

struct layout layout_make(uint64_t size, uint32_t servers, uint64_t unit, uint32_t osts)
{
    uint64_t units = max_u64(round_up(size, unit) / unit, 1);
    servers = servers ? servers : 1;
    /* Two clients that write to one OST object take its extent lock from each other. */
    bool own_osts = osts >= servers && servers > 1;
    return (struct layout){
        .unit = unit,
        .size = size,
        .period = own_osts ? min_u64(osts, units) : units,
        .osts = osts,
        .servers = servers,
    };
}

static int by_centre(const void *left, const void *right)
{
    const struct layout_holder *a = left;
    const struct layout_holder *b = right;
    if (a->centre != b->centre)
        return a->centre < b->centre ? -1 : 1;
    return (int)a->server - (int)b->server;
}

void layout_order(struct layout_holder *holders, size_t count)
{
    if (count > 1)
        qsort(holders, count, sizeof *holders, by_centre);
}

/* A unit goes to the server whose even share of the period holds the unit's middle. */
uint32_t layout_writer(const struct layout *layout, uint64_t offset)
{
    uint64_t place = offset / layout->unit % layout->period;
    return (uint32_t)((2 * (wide)place + 1) * layout->servers / (2 * (wide)layout->period));
}

/* The inverse of `layout_writer`: the first place in a period that goes to `writer` or a later one. */
static uint64_t share_start(const struct layout *layout, uint64_t writer)
{
    return (uint64_t)((2 * (wide)writer * layout->period + layout->servers - 1) /
                      (2 * (wide)layout->servers));
}

struct range layout_share(const struct layout *layout, uint32_t writer)
{
    if (writer >= layout->servers)
        return (struct range){0, 0};
    return (struct range){share_start(layout, writer), share_start(layout, (uint64_t)writer + 1)};
}

uint64_t layout_share_bytes(const struct layout *layout, uint32_t writer)
{
    struct range share = layout_share(layout, writer);
    struct range bytes = {share.start * layout->unit, share.end * layout->unit};
    uint64_t period_bytes = layout->period * layout->unit;
    struct range rest = range_intersect(bytes, (struct range){0, layout->size % period_bytes});
    return layout->size / period_bytes * (bytes.end - bytes.start) +
           (range_is_empty(rest) ? 0 : rest.end - rest.start);
}

uint64_t layout_next(const struct layout *layout, uint32_t writer, uint64_t offset)
{
    struct range share = layout_share(layout, writer);
    if (offset >= layout->size || range_is_empty(share))
        return max_u64(offset, layout->size);

    uint64_t index = offset / layout->unit;
    uint64_t place = index % layout->period;
    if (place >= share.start && place < share.end)
        return offset;
    wide next =
        (wide)(index - place + share.start + (place < share.start ? 0 : layout->period)) * layout->unit;
    return next < layout->size ? (uint64_t)next : layout->size;
}
