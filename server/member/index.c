#include "server/member/index.h"

#include "server/member/delegation.h"
#include "server/member/loans.h"
#include "server/member/logs.h"
#include "server/member/pages.h"
#include "server/member/private.h"

struct backlog {
    struct extent *runs;
    size_t count;
    size_t done;
};

static uint64_t *bytes_at(struct member *member, uint64_t address)
{
    return address >= ADDRESS_LOANED ? &member->overflow
                                     : &member->bytes[control_tier(member->server->control, address)];
}

static void retain(struct server *server, const struct extent *piece)
{
    if (piece->address >= ADDRESS_LOANED)
        loan_retain(server, piece->address, piece->length);
    else
        pool_retain(logs_pool(server), piece->address, piece->length);
}

static void count_run(struct member *member, const struct extent *run)
{
    *bytes_at(member, run->address) += run->length;
    member->dirty += run->stamp > member->flushed ? run->length : 0;
}

void index_release(struct member *member, const struct extent *piece)
{
    struct server *server = member->server;

    member_recall_delegation(member);
    *bytes_at(member, piece->address) -= piece->length;
    if (piece->stamp > member->flushed)
        member->dirty -= piece->length;
    if (piece->address >= ADDRESS_LOANED)
        loan_release(server, piece->address, piece->length);
    else
        pool_release(logs_pool(server), piece->address, piece->length);
}

void index_catch_up(struct member *member)
{
    struct backlog *backlog = member->backlog;

    /* The backlog may grow, and move, while an add waits. */
    while (backlog && backlog->done < backlog->count) {
        const struct extent run = backlog->runs[backlog->done++];

        member->unindexed -= run.length;
        member->newest = run.stamp;
        count_run(member, &run);
        must(metadata_add(member->extents, &run));
    }
    if (backlog)
        free(backlog->runs);
    free(backlog);
    member->backlog = NULL;
    member->indexed_fence = atomic_load(&member->server->control->fence);
}

void index_lock(struct member *member)
{
    member_pin(member);
    mutex_lock(&member->index_mutex);
    index_catch_up(member);
}

void index_unlock(struct member *member)
{
    if (member->backlog)
        index_catch_up(member);
    mutex_unlock(&member->index_mutex);
    member_unpin(member);
    logs_reclaim(member->server);
}

static void work_off_backlog(void *member)
{
    index_lock(member);
    index_unlock(member);
    member_unpin(member);
}

static void defer(struct member *member, const struct extent *run)
{
    if (!member->backlog && !member->index_mutex.is_locked) {
        member_pin(member);
        task_start(work_off_backlog, member);
    }
    if (!member->backlog)
        member->backlog = NEW(struct backlog);
    APPEND(member->backlog->runs, member->backlog->count, *run);
    member->unindexed += run->length;
}

void index_add(struct member *member, const struct record *record)
{
    pool_retain(logs_pool(member->server), record->address, record_bytes(record));
    member->size = max_u64(member->size, record_end(record));
    pages_forbid_waiting(member->server, true);
    for (uint64_t i = 0; i < record->count; i++) {
        const struct extent run = {record->offset + i * record->stride, record->length,
                                   record->address + i * record->length, record->stamp};
        const bool is_free = !member->backlog && !member->index_mutex.is_locked;
        const int error = is_free ? metadata_add(member->extents, &run) : -ERR_WOULD_WAIT;

        if (error == -ERR_WOULD_WAIT) {
            defer(member, &run);
            continue;
        }
        must(error);
        member->newest = run.stamp;
        count_run(member, &run);
    }
    pages_forbid_waiting(member->server, false);
}

void index_share(struct member *member, const struct extent *piece)
{
    retain(member->server, piece);
    member->newest = max_u64(member->newest, piece->stamp);
    count_run(member, piece);
    must(metadata_add(member->extents, piece));
}

int index_walk_locked(struct member *member, struct range range, extent_visitor visit, void *arg)
{
    return extent_map_walk(metadata_own(member->extents), range, visit, arg);
}

int index_walk(struct member *member, struct range range, extent_visitor visit, void *arg)
{
    index_lock(member);
    int result = index_walk_locked(member, range, visit, arg);
    index_unlock(member);
    return result;
}

struct remainder {
    const struct extent *piece;
    struct extent *parts;
    size_t count;
};

static int note_if_unmoved(void *arg, const struct extent *part)
{
    struct remainder *remainder = arg;

    if (part->stamp != 0 && part->address == extent_cut(remainder->piece, extent_range(part)).address)
        APPEND(remainder->parts, remainder->count, *part);
    return 0;
}

void index_move(struct member *member, const struct extent *piece, uint64_t address)
{
    struct remainder remainder = {.piece = piece};

    index_lock(member);
    must(index_walk_locked(member, extent_range(piece), note_if_unmoved, &remainder));
    member_invalidate(member);
    for (size_t i = 0; i < remainder.count; i++) {
        struct extent moved = remainder.parts[i];

        moved.address = address + (moved.offset - piece->offset);
        retain(member->server, &moved);
        count_run(member, &moved);
        must(extent_map_move(metadata_own(member->extents), &remainder.parts[i], moved.address));
    }
    index_unlock(member);
    free(remainder.parts);
}
