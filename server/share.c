/* One server's share of a flush. It gathers the next block while threads write the last ones. */
#include "server/member.h"

#include <math.h>

#define BLOCKS 3
#define LARGE_SHARES 2 /* At once. More would only make the disk seek. */
#define QUIET_SECONDS 0.01
/* For each block, to a burst of writes: so a flush slows down, and never stops. */
#define YIELD_SECONDS 0.02
#define SLICE_SECONDS 0.05

struct buffer {
    struct share *share;
    struct flush_block block;
    uint64_t bytes;
    bool busy;
};

struct share {
    struct member *member;
    const struct order *order;
    struct report *report;
    struct flush_target target;
    uint64_t block_bytes;
    struct buffer buffers[BLOCKS];
    struct waiters buffer_freed;
    bool wrote;
    int error;
};

static bool is_cancelled(const struct share *share)
{
    return share->member->cancelled_flush >= share->order->number;
}

static bool is_urgent(const struct share *share)
{
    return share->order->flags & ORDER_URGENT || share->member->urgent_flush >= share->order->number;
}

static void pace(struct share *share, uint64_t bytes)
{
    struct server *server = share->member->server;
    const double rate = (double)server->settings.flush_rate / server->local_count;
    double now = seconds_now();
    double until = now;

    if (rate > 0)
        until = server->flushes.paid_until =
            fmax(server->flushes.paid_until, now - SLICE_SECONDS) + (double)bytes / rate;
    if (!is_urgent(share) && now - server->space.written_at < QUIET_SECONDS &&
        now - server->space.spilled_at > 1)
        until = fmax(until, now + YIELD_SECONDS * (double)bytes / FLUSH_BLOCK_BYTES);
    for (; until - now > 1e-3 && !is_cancelled(share); now = seconds_now())
        task_sleep(fmin(until - now, SLICE_SECONDS));
}

static int write_block(void *arg)
{
    const struct buffer *buffer = arg;

    return flush_block_write(&buffer->share->target, &buffer->block);
}

static void run_buffer(void *arg)
{
    struct buffer *buffer = arg;
    struct share *share = buffer->share;
    int error = task_offload(write_block, buffer);

    if (error)
        share->error = error;
    else
        share->member->server->totals.flushed_bytes += buffer->bytes;
    buffer->busy = false;
    task_wake_all(&share->buffer_freed);
}

static struct buffer *free_buffer(struct share *share)
{
    for (;; task_wait(&share->buffer_freed)) {
        for (struct buffer *buffer = share->buffers; buffer < share->buffers + BLOCKS; buffer++) {
            if (buffer->busy)
                continue;
            buffer->share = share;
            if (!buffer->block.bytes)
                buffer->block.bytes = must_have(flush_block_allocate(share->block_bytes));
            return buffer;
        }
    }
}

/* Where the next dirty bytes may be, so that a hole of any length costs one round. */
static uint64_t skip_clean(const struct share *share, uint64_t offset)
{
    const struct order *order = share->order;
    struct order next = {.file = order->file, .kind = ORDER_NEXT, .size = offset, .stamp = order->stamp};
    struct report report = reports_merge(
        order_give(share->member->server, order_tail(order).list, order->list_count, &next, NULL),
        order->list_count);

    return report.status ? offset : report.offset;
}

/* Returns where to go on, which may be past the range. */
static uint64_t write_block_at(struct share *share, struct range range)
{
    struct buffer *buffer = free_buffer(share);

    range.end = min_u64(range.end, round_down(range.start, share->block_bytes) + share->block_bytes);
    int error = is_cancelled(share) ? -ECANCELED
                                    : gather_block(share->member, share->order->stamp, range, &buffer->block,
                                                   &share->report->damage);
    if (error) {
        share->error = share->error ? share->error : error;
        return range.end;
    }
    buffer->bytes = flush_block_tidy(&buffer->block);
    if (buffer->bytes == 0)
        return buffer->block.range.end < share->order->layout.size
                   ? skip_clean(share, buffer->block.range.end)
                   : OFFSET_LIMIT;
    pace(share, buffer->bytes);
    share->wrote = buffer->busy = true;
    task_start(run_buffer, buffer);
    return buffer->block.range.end;
}

/* A block does not cross into another writer's units. */
static uint64_t own_end(const struct flush_plan *layout, uint32_t writer, uint64_t offset)
{
    uint64_t end = round_down(offset, layout->unit) + layout->unit;

    while (end < layout->size && end - offset < FLUSH_BLOCK_BYTES && flush_plan_writer(layout, end) == writer)
        end += layout->unit;
    return end;
}

/* With a negative `writer`, all of the range. */
static void write_range(struct share *share, struct range range, int writer)
{
    const struct flush_plan *layout = &share->order->layout;

    while (!share->error) {
        if (writer >= 0 && range.start < range.end)
            range.start = flush_plan_next(layout, (uint32_t)writer, range.start);
        if (range_is_empty(range))
            break;
        uint64_t end =
            writer < 0 ? range.end : min_u64(range.end, own_end(layout, (uint32_t)writer, range.start));
        range.start = write_block_at(share, (struct range){range.start, end});
    }
    for (struct buffer *buffer = share->buffers; buffer < share->buffers + BLOCKS; buffer++) {
        while (buffer->busy)
            task_wait(&share->buffer_freed);
        free(buffer->block.bytes);
        free(buffer->block.runs);
    }
}

static void count_share(struct server *server, bool begins)
{
    struct flushes *flushes = &server->flushes;

    flushes->shares += begins ? 1 : -1;
    if (begins && flushes->shares == 1)
        flushes->busy_since = seconds_now();
    if (!begins && flushes->shares == 0)
        server->totals.flush_seconds += seconds_now() - flushes->busy_since;
}

static struct share share_make(struct member *member, const struct order *order, struct report *report,
                               uint64_t end)
{
    const uint64_t rate = member->server->settings.flush_rate;
    uint64_t bytes = FLUSH_BLOCK_BYTES;

    while (bytes > FLUSH_ALIGNMENT && (bytes / 2 >= end || (rate > 0 && bytes > rate / 8)))
        bytes /= 2;
    return (struct share){.member = member, .order = order, .report = report, .block_bytes = bytes};
}

int share_write_range(struct member *member, const struct order *order, struct range range,
                      struct report *report)
{
    struct share share = share_make(member, order, report, range.end);

    share.target = (struct flush_target){lead_target(member), -1};
    count_share(member->server, true);
    write_range(&share, range, -1);
    count_share(member->server, false);
    return share.error;
}

static int sync_target(void *target)
{
    return flush_sync(((struct flush_target *)target)->fd);
}

static int writer_place(const struct member *member, const struct order *order)
{
    const uint16_t *writers = order_tail(order).list;
    int place = 0;

    if (order->flags & ORDER_SOLO || order->list_count == 1)
        return -1;
    while (writers[place] != member->server->rank)
        place++;
    return place;
}

int order_write(struct member *member, const struct order *order, struct report *report)
{
    struct server *server = member->server;
    struct share share = share_make(member, order, report, order->size);
    const bool large = order->size >= FLUSH_BLOCK_BYTES;
    const int place = writer_place(member, order);

    if (place >= (int)order->layout.servers)
        return 0;
    while (large && server->flushes.large_shares >= LARGE_SHARES && !is_cancelled(&share))
        task_wait(&server->flushes.share_ended);
    int error = flush_target_open(&share.target, member->lead ? lead_target(member) : member->fd);
    if (error)
        return error;
    if (large && server->flushes.large_shares++ == 0)
        placement_tell(server, FLUSH_BEGINS, NULL);
    count_share(server, true);
    write_range(&share, (struct range){0, order->size}, place);
    if (!share.error && share.wrote)
        share.error = task_offload(sync_target, &share.target);
    flush_target_close(&share.target);
    count_share(server, false);
    if (large && --server->flushes.large_shares == 0)
        placement_tell(server, FLUSH_IS_OVER, NULL);
    task_wake_all(&server->flushes.share_ended);
    return share.error;
}
