#include "server/member/gather.h"

#include "common/fatal.h"
#include "common/stamp.h"
#include "server/member/extents.h"
#include "server/member/index.h"
#include "server/member/loans.h"
#include "server/member/logs.h"
#include "server/member/private.h"
#include "server/runtime/calls.h"
#include "server/runtime/peers.h"
#include "server/runtime/roles.h"
#include "store/memory.h"

#define BLOCK_EXTENTS 32768

/* A stalled write keeps the chunks of its shortcuts, even of a deleted file. A smaller log cannot spare them.
 */
#define SHORTCUTS_FROM_CHUNKS 16

/* What one server is asked for. */
struct source {
    int server;
    struct range *ranges;
    size_t count;
};

struct gathering {
    struct member *member;
    const struct share_terms *terms;
    struct range range;
    struct flush_block *block;
    struct source *sources;
    size_t source_count;
    struct read_plan own;
    struct range *damage;
    int error;
};

static void want(struct gathering *gathering, int server, struct range range)
{
    size_t i = 0;

    while (i < gathering->source_count && gathering->sources[i].server != server)
        i++;
    if (i == gathering->source_count)
        APPEND(gathering->sources, gathering->source_count, (struct source){.server = server});

    struct source *source = &gathering->sources[i];
    if (source->count > 0 && source->ranges[source->count - 1].end == range.start)
        source->ranges[source->count - 1].end = range.end;
    else
        APPEND(source->ranges, source->count, range);
}

static void find_sources(void *arg, struct range window, uint64_t fence, const struct extent *extents,
                         size_t count)
{
    struct gathering *gathering = arg;

    (void)fence;
    gathering->block->range.end = gathering->range.end = min_u64(window.end, gathering->range.end);
    for (size_t i = 0; i < count; i++) {
        if (extents[i].stamp > gathering->terms->newer_than && extents[i].stamp <= gathering->terms->through)
            want(gathering, stamp_server(extents[i].stamp),
                 range_intersect(extent_range(&extents[i]), gathering->range));
    }
}

/* Returns the part of the piece that need not be copied. Its chunk stays pinned until `gather_release`. */
static struct range take_shortcut(struct gathering *gathering, const struct extent *piece)
{
    struct pool *pool = logs_pool(gathering->member->server);
    const uint64_t chunks = pool->tiers[TIER_DRAM].capacity;
    const struct range whole = extent_range(piece);

    if (chunks < SHORTCUTS_FROM_CHUNKS || piece->address >= chunks * CHUNK_BYTES)
        return (struct range){whole.end, whole.end};
    const struct range pages =
        flush_block_add_shortcut(gathering->block, whole, pool->memory + piece->address);
    if (!range_is_empty(pages))
        pool_pin(pool, piece->address);
    return pages;
}

void gather_release(struct server *server, const struct flush_block *block)
{
    struct pool *pool = logs_pool(server);

    for (size_t i = 0; i < block->shortcut_count; i++)
        pool_unpin(pool, (uint64_t)(block->shortcuts[i].bytes - pool->memory));
    logs_reclaim(server);
}

static void plan_copy(struct gathering *gathering, const struct extent *piece, struct range part)
{
    if (range_is_empty(part))
        return;
    const struct extent cut = extent_cut(piece, part);
    read_plan_add(&gathering->own, gathering->member->logged_as, &cut,
                  flush_block_at(gathering->block, part));
}

/* A hole here, and a gap in a fetch, is a part that was evicted: the disk has it already. */
static int plan_own(void *arg, const struct extent *piece)
{
    struct gathering *gathering = arg;

    if (piece->stamp == 0)
        return 0;
    const struct range whole = extent_range(piece);
    flush_block_add_run(gathering->block, whole);
    const struct range spared = take_shortcut(gathering, piece);
    plan_copy(gathering, piece, (struct range){whole.start, spared.start});
    plan_copy(gathering, piece, (struct range){spared.end, whole.end});
    return 0;
}

static int read_own(struct gathering *gathering, const struct source *source)
{
    struct member *member = gathering->member;
    int error = 0;

    index_lock(member);
    for (size_t i = 0; !error && i < source->count; i++)
        error = index_walk_locked(member, source->ranges[i], plan_own, gathering);
    stream_fence();
    index_unlock(member);
    int unread = read_plan_finish(&gathering->own, gathering->damage);
    return error ? error : unread;
}

static void scatter(struct flush_block *block, const struct source *source, const struct fetch_reply *reply,
                    const char *apart)
{
    const struct fetch_gap *gap = (const void *)(reply + 1);
    const struct fetch_gap *gaps_end = gap + reply->gap_count;
    const char *bytes = apart ? apart : (const char *)gaps_end;

    for (size_t i = 0; i < source->count; i++) {
        for (struct range rest = source->ranges[i]; !range_is_empty(rest);) {
            bool has_gap = gap < gaps_end && gap->offset < rest.end;
            struct range part = {rest.start, has_gap ? gap->offset : rest.end};

            if (!range_is_empty(part)) {
                memcpy(flush_block_at(block, part), bytes, part.end - part.start);
                flush_block_add_run(block, part);
            }
            bytes += part.end - part.start;
            rest.start = part.end + (has_gap ? (gap++)->length : 0);
        }
    }
}

/* Reads the gaps that lie in lent chunks. */
static int fill_gaps(struct gathering *gathering, const struct fetch_reply *reply)
{
    const struct fetch_gap *gaps = (const void *)(reply + 1);
    struct lent_read *reads = NULL;
    size_t count = 0;

    for (const struct fetch_gap *gap = gaps; gap < gaps + reply->gap_count; gap++) {
        if (gap->log_position != UINT64_MAX)
            APPEND(
                reads, count,
                (struct lent_read){{gathering->member->logged_as, gap->offset, gap->length, gap->log_position,
                                    gap->generation, gap->lender},
                                   flush_block_at(gathering->block,
                                                  (struct range){gap->offset, gap->offset + gap->length})});
    }
    const int error = lent_reads_run(gathering->member->server, reads, count);
    for (size_t i = 0; !error && i < count; i++)
        flush_block_add_run(gathering->block, (struct range){reads[i].span.offset,
                                                             reads[i].span.offset + reads[i].span.length});
    free(reads);
    return error;
}

static int fetch_once(struct gathering *gathering, const struct source *source, enum fetch_directness direct)
{
    struct member *member = gathering->member;
    const int tag = direct == DIRECT_LOANS ? peers_new_tag(member->server, FIRST_FLUSH_TAG) : 0;
    struct peer_message fetch =
        TO_PEER(fetch, member->id, (uint32_t)source->server, (uint16_t)direct, (uint16_t)tag);
    struct packet *reply;
    int error = peer_call(member->server, source->server,
                          with_tail(fetch, source->ranges, source->count * sizeof *source->ranges), &reply);

    if (error)
        return error;
    const struct fetch_reply *answer = (const void *)reply->body;
    char *apart = answer->in_tray ? must_have(malloc(MAX_FETCH_BYTES)) : NULL;
    peer_receive_shipment(member->server, source->server, tag, reply, apart, MAX_FETCH_BYTES);
    error = fill_gaps(gathering, answer);
    if (!error)
        scatter(gathering->block, source, answer, apart);
    free(apart);
    free(reply);
    return error;
}

/* A storage server first asks only where the bytes lie in loans. That spares the holder all copying, and the
 * sending of what it has sent before. A loan may have been given back meanwhile, and then the bytes are
 * fetched in the ordinary way. */
static int fetch_remote(struct gathering *gathering, const struct source *source)
{
    if (own_role(gathering->member->server)->is_storage && fetch_once(gathering, source, DIRECT_LOANS) == 0)
        return 0;
    const int error = fetch_once(gathering, source, DIRECT_NOTHING);
    if (error == -ERR_DAMAGED)
        *gathering->damage = (struct range){source->ranges[0].start, source->ranges[source->count - 1].end};
    return error;
}

static void gather_from(void *arg, size_t index)
{
    struct gathering *gathering = arg;
    const struct source *source = &gathering->sources[index];
    int error = source->server == gathering->member->server->rank ? read_own(gathering, source)
                                                                  : fetch_remote(gathering, source);

    if (error)
        gathering->error = error;
    free(source->ranges);
}

int gather_block(struct member *member, const struct share_terms *terms, struct range range,
                 struct flush_block *block, struct range *damage)
{
    /* The copies use streaming stores, to leave the CPU's caches to the application. */
    struct gathering gathering = {.member = member,
                                  .terms = terms,
                                  .range = range,
                                  .block = block,
                                  .own = {.server = member->server, .streams = true},
                                  .damage = damage};

    gathering.error = extents_look_up(member, range, BLOCK_EXTENTS, find_sources, &gathering);
    task_for_each(gathering.source_count, gather_from, &gathering);
    free(gathering.sources);
    return gathering.error;
}
