/* Orders on their way, and those that any member carries out. */
#include "server/member.h"

#include "common/stamp.h"
#include "server/runtime/broadcast.h"

struct order_tail order_tail(const struct order *order)
{
    const uint16_t *list = (const uint16_t *)(order + 1);
    const uint16_t *shards = list + order->list_count;

    return (struct order_tail){list, shards, (const char *)(shards + order->shard_count)};
}

static int order_share(struct member *member, const struct order *order, struct report *report)
{
    (void)order, (void)report;
    member->solo = false;
    member_show(member);
    settle(member->server);
    member_invalidate(member);
    must(metadata_end_solo(member->extents));
    return 0;
}

static int order_attach(struct member *member, const struct order *order, struct report *report)
{
    struct server *server = member->server;
    struct order_tail tail = order_tail(order);
    struct opening *opening = NULL;
    int error = 0;

    if (order->origin == server->rank)
        DL_SEARCH_SCALAR(server->openings, opening, token, order->number);
    if (opening)
        error = file_describe(opening->fd, NULL, &report->disk);
    if (order->flags & ORDER_WRITING)
        member_unshelve(member);
    member->takes_readers = true;
    member->marked = order->flags & ORDER_MARKED;
    member_show(member);
    evict_enlist(member);
    if (!error && strcmp(member->path, tail.path) != 0)
        error = journal_rename(member, tail.path);
    if (error || !(order->flags & ORDER_WRITING))
        return error;
    member->takes_writers = true;
    member->mode = order->mode;
    error = journal_open(member, tail.list, order->list_count);
    if (!error && opening)
        error = member_hold(member, opening->fd);
    if (!error && opening && order->flags & ORDER_SETS_MARK)
        error = lead_mark(member, &report->disk);
    return error;
}

/* A rank whose leader has died may still hold the file, or be about to join it. */
static void note_closing(struct member *member, const struct order *order)
{
    if (order->flags & ORDER_NO_WRITERS) {
        member->takes_writers = false;
        member->owes_notice |= member->write_handles > 0;
    }
    if (order->flags & ORDER_NO_READERS) {
        member->takes_readers = false;
        member->owes_notice |= member->handles > 0;
    }
}

static int order_probe(struct member *member, const struct order *order, struct report *report)
{
    (void)report;
    /* So the stamp of each truncation is above that of all flushes and truncations before it. */
    atomic_fetch_add(&member->server->control->clock, 1);
    settle(member->server);
    metadata_stop_merging(member->extents, stamp_through(atomic_load(&member->server->control->fence)));
    note_closing(member, order);
    if (order->flags & ORDER_CLOSED)
        journal_note(member, (struct catalog_entry){.kind = CATALOG_CLOSED});
    return 0;
}

static int order_truncate(struct member *member, const struct order *order, struct report *report)
{
    struct catalog_entry entry = {.kind = CATALOG_TRUNCATE, .stamp = order->stamp, .size = order->size};

    (void)report;
    settle(member->server);
    /* Other members are cutting their parts, so there is no way back. */
    if (!(order->flags & ORDER_FORGETS))
        must(journal_note(member, entry));
    member_invalidate(member);
    must(metadata_truncate(member->extents, order->size, order->stamp));
    if (order->flags & ORDER_FORGETS) /* Or recovery would bring back what is left of it in the logs. */
        member->flushed = member->evictable = order->stamp;
    member->size = max_u64(order->size, extent_map_end(metadata_own(member->extents)));
    if (member->slot)
        atomic_store(&member->slot->size, member->size);
    /* A writer may just have raised the size. Its record is in its ring by then. */
    settle(member->server);
    return 0;
}

static int order_rename(struct member *member, const struct order *order, struct report *report)
{
    (void)report;
    return journal_rename(member, order_tail(order).path);
}

struct newer {
    uint64_t stamp;
    uint64_t bytes;
    double moment;
    uint64_t first;
};

static int weigh(void *arg, const struct extent *piece)
{
    struct newer *newer = arg;

    if (piece->stamp > newer->stamp) {
        newer->bytes += piece->length;
        newer->moment += (double)piece->offset * (double)piece->length;
    }
    return 0;
}

static struct newer weigh_dirty(struct member *member)
{
    struct newer newer = {.stamp = member->flushed};

    if (member->newest > member->flushed)
        must(extent_map_walk(metadata_own(member->extents), WHOLE_FILE, weigh, &newer));
    return newer;
}

static int order_fence(struct member *member, const struct order *order, struct report *report)
{
    uint64_t conflict;

    settle(member->server);
    metadata_stop_merging(member->extents, order->stamp);
    member->asked_for_flush = false;
    if (member->solo)
        return 0;
    struct newer dirty = weigh_dirty(member);
    report->offset = dirty.bytes ? (uint64_t)(dirty.moment / (double)dirty.bytes) : 0;
    return member_commit(member, &conflict);
}

static int order_steer(struct member *member, const struct order *order, struct report *report)
{
    (void)report;
    *(order->flags & ORDER_URGENT ? &member->urgent_flush : &member->cancelled_flush) = order->number;
    task_wake_all(&member->server->flushes.share_ended);
    return 0;
}

static int find_newer(void *arg, const struct extent *piece)
{
    struct newer *newer = arg;

    if (piece->stamp > newer->stamp)
        newer->first = piece->offset;
    return piece->stamp > newer->stamp;
}

static int order_next(struct member *member, const struct order *order, struct report *report)
{
    struct newer newer = {.stamp = order->stamp, .first = OFFSET_LIMIT};
    struct range rest = {order->size, OFFSET_LIMIT};
    int result = extent_map_walk(metadata_own(member->extents), rest, find_newer, &newer);

    report->offset = newer.first;
    return result < 0 ? result : 0;
}

static int order_clean(struct member *member, const struct order *order, struct report *report)
{
    (void)report;
    settle(member->server);
    note_closing(member, order);
    int error = journal_note(member, (struct catalog_entry){.kind = CATALOG_FLUSHED, .stamp = order->stamp});
    if (error)
        return error;
    member->flushed = order->stamp;
    member->dirty = weigh_dirty(member).bytes;
    return 0;
}

static int order_release(struct member *member, const struct order *order, struct report *report)
{
    (void)report;
    member->evictable = member->flushed;
    evict_enlist(member);
    if (!(order->flags & ORDER_MARKED)) {
        member->marked = member->takes_writers = false;
        member_show(member);
        journal_drop(member);
        member_let_go(member);
    }
    /* A second copy on the file system serves nobody, and counts against the quota. */
    if (member->bytes[TIER_PFS] > 0 || order->flags & ORDER_FORGETS)
        evict(member);
    else if (order->flags & ORDER_SHELVES)
        member_shelve(member, order->size, (int64_t)order->number);
    return 0;
}

static order_handler *const handlers[ORDER_KINDS] = {
    [ORDER_SHARE] = order_share,       [ORDER_ATTACH] = order_attach,   [ORDER_PROBE] = order_probe,
    [ORDER_TRUNCATE] = order_truncate, [ORDER_RENAME] = order_rename,   [ORDER_FENCE] = order_fence,
    [ORDER_WRITE] = order_write,       [ORDER_STEER] = order_steer,     [ORDER_NEXT] = order_next,
    [ORDER_CLEAN] = order_clean,       [ORDER_RELEASE] = order_release, [ORDER_SHRINK] = order_shrink,
    [ORDER_PREPARE] = order_prepare,   [ORDER_FINISH] = order_finish,   [ORDER_ABORT] = order_abort,
    [ORDER_YIELD] = order_yield,       [ORDER_UNMARK] = order_unmark,   [ORDER_DISCARD] = order_discard,
};

static struct report obey(struct server *server, const struct order *order)
{
    struct member *member = member_find(server, order->file);
    struct report report = {0};

    if (!member && order->kind == ORDER_ATTACH)
        member = member_make(server, order);
    if (!member)
        return (struct report){.status = -ESTALE};
    if (order->kind == ORDER_DROP) {
        member_drop(member);
        return report;
    }
    member->epoch = max_u64(member->epoch, order->epoch);
    member_show(member);
    member_enter(member);
    report.status = handlers[order->kind](member, order, &report);
    member_leave(member);
    report.flags |= (member->fd >= 0 ? REPORT_HOLDS : 0) | (member->lead ? REPORT_LEADS : 0) |
                    (member->handles ? REPORT_OPEN : 0) | (member->write_handles ? REPORT_WRITING : 0);
    report.clock = atomic_load(&server->control->clock);
    report.size = member->size;
    report.bytes = member_bytes(member);
    report.dirty = member->dirty;
    return report;
}

struct asked {
    struct server *server;
    struct broadcast_hop *turn;
    const struct order *order;
};

static void answer(void *arg)
{
    struct asked *asked = arg;
    struct report report = obey(asked->server, asked->order);

    broadcast_answer(asked->turn, &report);
    free(asked);
}

static void ask(void *server, struct broadcast_hop *turn, const void *question, size_t length)
{
    (void)length;
    task_start(answer, must_copy(&(struct asked){server, turn, question}, sizeof(struct asked)));
}

static void send_round(void *server, int to, const void *bytes, size_t length)
{
    peer_post(server, to, with_tail(TO_PEER(round, 0), bytes, length));
}

int on_round(struct request *request, const struct round_message *message)
{
    (void)message;
    must(broadcasts_receive(request->server->rounds, request->peer, request->tail, request->tail_length));
    return 0;
}

int orders_init(struct server *server)
{
    server->rounds = broadcasts_create(
        &(struct broadcast_host){server->rank, sizeof(struct report), server, send_round, ask});
    return server->rounds ? 0 : -ENOMEM;
}

struct given {
    struct report *reports;
    struct event done;
};

static void collect(void *arg, int status, const void *reports, size_t count)
{
    struct given *given = arg;

    must(status);
    given->reports = must_copy(reports, count * sizeof *given->reports);
    event_set(&given->done);
}

static char *put(char *at, const void *bytes, size_t length)
{
    return length > 0 ? mempcpy(at, bytes, length) : at;
}

struct report *order_give(struct server *server, const uint16_t *to, size_t count, const struct order *order,
                          const struct order_tail *tail)
{
    const struct order_tail parts = tail ? *tail : (struct order_tail){0};
    const char *path = parts.path ? parts.path : "";
    size_t length = sizeof *order + (order->list_count + order->shard_count) * sizeof *to + strlen(path) + 1;
    struct order *whole = must_have(malloc(length));
    struct given given = {0};

    *whole = *order;
    char *at = put((char *)(whole + 1), parts.list, parts.list ? order->list_count * sizeof *to : 0);
    at = put(at, parts.shards, parts.shards ? order->shard_count * sizeof *to : 0);
    put(at, path, strlen(path) + 1);
    if (count == 1 && to[0] == server->rank) {
        struct report report = obey(server, whole);
        given.reports = must_copy(&report, sizeof report);
    } else {
        must(broadcast_start(server->rounds, to, count, whole, length, collect, &given));
        event_wait(&given.done);
    }
    free(whole);
    return given.reports;
}

struct report reports_merge(struct report *reports, size_t count)
{
    struct report all = reports[0];

    for (const struct report *one = reports + 1; one < reports + count; one++) {
        if (one->status && (!all.status || all.status == -ECANCELED)) {
            all.status = one->status;
            all.damage = one->damage;
        }
        all.flags |= one->flags;
        all.clock = max_u64(all.clock, one->clock);
        all.size = max_u64(all.size, one->size);
        all.offset = min_u64(all.offset, one->offset);
        all.bytes += one->bytes;
        all.dirty += one->dirty;
    }
    free(reports);
    return all;
}
