#include "server/member/obey.h"

#include "common/stamp.h"
#include "flush/primary.h"
#include "flush/primary_attempt.h"
#include "server/member/catalog_writer.h"
#include "server/member/copies.h"
#include "server/member/delegation.h"
#include "server/member/descriptors.h"
#include "server/member/drain.h"
#include "server/member/eviction.h"
#include "server/member/extents.h"
#include "server/member/index.h"
#include "server/member/logs.h"
#include "server/member/mirror.h"
#include "server/member/primary_host.h"
#include "server/member/share.h"
#include "server/member/slots.h"
#include "server/member/spares.h"
#include "server/member/times.h"
#include "server/rounds/keeping.h"
#include "server/runtime/disk.h"
#include "server/runtime/roles.h"

/* Most handlers here have no use for either `order` or `answer`, so both are marked as unused. */
#define OBEY(name)                                                                                           \
    static int obey_##name(struct member *member, const struct name##_order *order __attribute__((unused)),  \
                           struct name##_answer *answer __attribute__((unused)))

static const uint16_t *members_of(const struct attach_order *order)
{
    return (const uint16_t *)(order + 1);
}

static const char *path_of(const struct attach_order *order)
{
    return (const char *)(members_of(order) + order->member_count);
}

static struct member *make_member(struct server *server, uint64_t id, const struct attach_order *order)
{
    struct member *member = member_add(server, id, &order->key);

    must_set_text(&member->path, path_of(order));
    member->is_solo = order->member_count == 1;
    member->flushed = order->flushed;
    member->extents = must_have(metadata_file_open(server->metadata, id, members_of(order),
                                                   order->shard_count, member->is_solo, member));
    return member;
}

/* Takes the index mutex. The index then has every write that has returned on this node. */
static void drain_and_lock(struct member *member)
{
    drain(member->server);
    index_lock(member);
}

static void delegate_if_fit(struct member *member, uint64_t size, int64_t mtime_ns)
{
    struct extent first;

    if (!member->is_solo || size == 0 || member->bytes[TIER_DRAM] != size || member->write_handles > 0)
        return;
    index_lock(member);
    if (extent_map_first(metadata_own(member->extents), (struct range){0, size}, &first) == 0 &&
        first.stamp != 0 && first.length == size &&
        control_tier(member->server->control, first.address) == TIER_DRAM)
        member_offer_delegation(member, &first, mtime_ns);
    index_unlock(member);
}

OBEY(attach)
{
    if (order->writing)
        member_recall_delegation(member);
    if (member->admits == ADMIT_NOBODY)
        member->admits = ADMIT_READERS;
    member->is_marked = order->marked;
    member->disk_limit = order->disk_limit;
    member->disk_size = order->disk_size;
    if (order->is_demoted)
        member_demote(member, false);
    member_show(member);
    eviction_enlist(member);

    int error = strcmp(member->path, path_of(order)) == 0 ? 0 : catalog_note_path(member, path_of(order));
    if (error || !order->writing)
        return error;
    member->mode = order->mode;
    member->is_private = order->is_private;
    member->is_copied = order->is_copied && member_is_reached_by(member, own_role(member->server)->partner);
    if (member->is_copied)
        mirror_begin(member->server);
    if (order->is_first_writer)
        member->has_lost_writer = member->is_touched = false;
    error = catalog_note_open(member, members_of(order), order->member_count);
    if (!error)
        member->admits = ADMIT_ALL;
    return error;
}

OBEY(end_solo)
{
    member->is_solo = false;
    member_show(member);
    drain_and_lock(member);
    member_invalidate(member);
    must(metadata_end_solo(member->extents));
    index_unlock(member);
    return 0;
}

OBEY(query)
{
    /* The home makes stamps from this clock. The tick keeps each above those of all earlier flushes and
     * truncations. */
    atomic_fetch_add(&member->server->control->clock, 1);
    drain_and_lock(member);
    metadata_stop_merging(member->extents, stamp_through(member->indexed_fence));
    if (order->before_publish)
        metadata_pause_merging(member->extents, true);
    index_unlock(member);
    /* The disk could not serve a reader of a deleted file that never got there. */
    if (order->admits == ADMIT_NOBODY && member->is_marked)
        member_recall_delegation(member);
    member_restrict(member, order->admits);
    if (!order->closed || member->has_lost_writer)
        return 0;
    /* If this fails, recovery only says that the file was never closed. */
    catalog_note(member, (struct catalog_entry){.kind = CATALOG_CLOSED});
    if (member->is_marked && member->demotion == NOT_DEMOTED)
        delegate_if_fit(member, member->size, IS_BEHIND);
    return 0;
}

OBEY(secure)
{
    drain(member->server);
    return copies_secure(member);
}

OBEY(hold)
{
    return member_hold_by_path(member);
}

static void cut(struct member *member, uint64_t size, uint64_t stamp)
{
    member_invalidate(member);
    must(metadata_truncate(member->extents, size, stamp));
    copies_erase(member, (struct range){size, OFFSET_LIMIT}, stamp);
    index_catch_up(member);
    member->size = max_u64(size, extent_map_end(metadata_own(member->extents)));
    if (member->slot)
        atomic_store(&member->slot->size, member->size);
    /* A writer may just have raised the slot's size. Its record is in its ring by then, and raises it again.
     */
    drain(member->server);
}

OBEY(truncate)
{
    member_recall_delegation(member);
    drain_and_lock(member);
    /* Other members are cutting their parts, so there is no way back. */
    must(catalog_note(member, (struct catalog_entry){.kind = CATALOG_TRUNCATE,
                                                     .value = order->is_deferred,
                                                     .stamp = order->stamp,
                                                     .size = order->size}));
    if (order->is_deferred)
        member->disk_limit = min_u64(member->disk_limit, order->size);
    member->disk_size = min_u64(member->disk_size, order->size);
    member_show(member);
    member_set_time(member, order->now_ns, order->now_ns);
    member->is_touched = true;
    cut(member, order->size, order->stamp);
    index_unlock(member);
    return 0;
}

OBEY(set_time)
{
    drain(member->server);
    member_set_time(member, order->time.changed_ns, order->time.mtime_ns);
    return 0;
}

OBEY(forget)
{
    drain_and_lock(member);
    cut(member, 0, order->stamp);
    /* The catalog learns this at the next open, so that recovery brings back nothing that is left in the
     * logs.
     */
    member->flushed = member->evictable = order->stamp;
    index_unlock(member);
    return 0;
}

/* A writer puts its record in its ring and then looks at the slot, so it either sees the flag or is drained.
 */
OBEY(demote)
{
    member_recall_delegation(member);
    member_demote(member, false);
    drain(member->server);
    member_demote(member, order->is_final);
    return 0;
}

OBEY(rename)
{
    keeping_follow(member->server, member->id, (const char *)(order + 1));
    return catalog_note_path(member, (const char *)(order + 1));
}

/* The extents that are newer than a stamp. */
struct newer {
    uint64_t stamp;
    uint64_t bytes;
    double moment; /* The sum of their offsets, byte by byte. */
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

/* The caller holds the index mutex. */
static struct newer weigh_dirty(struct member *member)
{
    struct newer newer = {.stamp = member->flushed};

    if (member->newest > member->flushed)
        must(index_walk_locked(member, WHOLE_FILE, weigh, &newer));
    return newer;
}

OBEY(publish)
{
    uint64_t conflict;

    drain_and_lock(member);
    metadata_stop_merging(member->extents, order->stamp);
    metadata_pause_merging(member->extents, false);
    const struct newer dirty = member->is_solo ? (struct newer){0} : weigh_dirty(member);
    index_unlock(member);
    answer->centre = dirty.bytes ? (uint64_t)(dirty.moment / (double)dirty.bytes) : 0;
    return member->is_solo ? 0 : extents_commit(member, &conflict);
}

OBEY(write)
{
    const int target = member->spare     ? spare_descriptor(member)
                       : member->primary ? primary_target(member->primary)
                                         : member->fd;

    return share_write_body(member, &order->terms, (const uint16_t *)(order + 1), target, &answer->damage);
}

OBEY(cancel)
{
    share_cancel(member, order->attempt);
    return 0;
}

OBEY(hurry)
{
    share_hurry(member, order->attempt);
    return 0;
}

static int find_newer(void *arg, const struct extent *piece)
{
    struct newer *newer = arg;

    if (piece->stamp > newer->stamp)
        newer->first = piece->offset;
    return piece->stamp > newer->stamp;
}

OBEY(next_dirty)
{
    struct newer newer = {.stamp = order->stamp, .first = OFFSET_LIMIT};
    int result = index_walk(member, (struct range){order->offset, OFFSET_LIMIT}, find_newer, &newer);

    answer->offset = newer.first;
    return result < 0 ? result : 0;
}

OBEY(record)
{
    drain_and_lock(member);
    int error = catalog_note(member, (struct catalog_entry){.kind = CATALOG_FLUSHED, .stamp = order->stamp});
    if (!error) {
        member->flushed = order->stamp;
        copies_erase(member, WHOLE_FILE, order->stamp);
        member->dirty = weigh_dirty(member).bytes;
        member->disk_limit = NO_DISK_LIMIT;
        member->disk_size = order->size;
        member_show(member);
    }
    index_unlock(member);
    member_restrict(member, order->admits);
    return error;
}

OBEY(allow_eviction)
{
    member->evictable = member->flushed;
    eviction_enlist(member);
    /* A second copy in the last log serves nobody, and counts against the quota. A lender cannot evict. */
    if (member->bytes[TIER_PFS] > 0 || member->overflow > 0 || order->at_once)
        evict(member);
    return 0;
}

OBEY(end_writing)
{
    const int fd = member_let_go(member);

    member_recall_delegation(member);
    if (fd >= 0)
        disk_close_later(member->server, member->lane, fd);
    member->is_marked = false;
    member->disk_limit = NO_DISK_LIMIT;
    member->disk_size = 0;
    member->time = (struct file_time){0};
    member->admits = member->admits == ADMIT_ALL ? ADMIT_READERS : member->admits;
    member_show(member);
    catalog_note_dropped(member);
    copies_end(member);
    obey_allow_eviction(member, &(struct allow_eviction_order){false}, NULL);
    delegate_if_fit(member, order->disk.size, order->disk.mtime_ns);
    return 0;
}

OBEY(disown)
{
    member_recall_delegation(member);
    member->admits = ADMIT_NOBODY;
    catalog_note_dropped(member);
    copies_end(member);
    return 0;
}

/* `obey` ends the member once the order's own pin is off. */
OBEY(drop)
{
    member->admits = ADMIT_NOBODY;
    member_recall_delegation(member);
    eviction_delist(member);
    return 0;
}

static void end_member(struct member *member)
{
    struct server *server = member->server;

    member_remove(member);
    catalog_note_dropped(member);
    copies_end(member);
    eviction_delist(member);
    const int fd = member_let_go(member);
    primary_free(member->primary);
    metadata_file_drop(member->extents);
    logs_reclaim(server);
    /* The last close of a deleted file frees its blocks, and whoever deleted it may be waiting for the room.
     */
    if (fd >= 0)
        disk_close(server, member->lane, fd);
    spare_free(member);
    free(member->leases);
    free(member->path);
    free(member);
}

static void check_invariant(const struct member *member)
{
    INVARIANT(member->is_marked || (member->admits != ADMIT_ALL && member->fd < 0 && !member->notes));
    INVARIANT(member->admits != ADMIT_ALL || member->notes);
    INVARIANT(!member->primary || member->fd >= 0);
    INVARIANT(!member->is_delegated || member->admits != ADMIT_ALL);
    INVARIANT(member->evictable <= member->flushed);
    INVARIANT(member->write_handles <= member->handles && (member->handles > 0) == (member->slot != NULL));
}

static int carry_out(struct member *member, const struct order_header *header, struct report *report)
{
    switch ((enum order_kind)header->kind) {
#define ORDER(name, fields, answers)                                                                         \
    case ORDER_##name:                                                                                       \
        return obey_##name(member, (const void *)(header + 1), &report->answer.name);
#include "protocol/orders.def"
#undef ORDER
    }
    fatal(-EPROTO);
}

struct report obey(struct server *server, const struct order_header *header)
{
    struct member *member = member_find(server, header->file);
    struct report report = {0};

    if (!member && header->kind == ORDER_attach)
        member = make_member(server, header->file, (const void *)(header + 1));
    if (!member)
        return (struct report){.status = -ERR_DROPPED};
    member->epoch = max_u64(member->epoch, header->epoch);
    member_show(member);
    member_pin(member);
    report.status = carry_out(member, header, &report);
    member_unpin(member);
    check_invariant(member);

    report.holds_file = member->fd >= 0;
    report.is_open = member->handles > 0;
    report.is_written = member->write_handles > 0;
    report.is_appended = member->slot && atomic_load(&member->slot->appender) != 0;
    report.is_touched = member->is_touched;
    report.has_lost_writer = member->has_lost_writer;
    report.time = member->time;
    report.clock = atomic_load(&server->control->clock);
    report.size = member->size;
    report.bytes = member_bytes(member);
    report.dirty = member->dirty + member->unindexed;
    if (header->kind == ORDER_drop)
        end_member(member);
    mirror_await(server);
    return report;
}
