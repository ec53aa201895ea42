/* Puts one block of a flush together, from this server's logs and from other servers. */
#include "server/member.h"

#include "common/stamp.h"
#include "store/memory.h"

#define BLOCK_EXTENTS 32768

/* What one server is asked for. */
struct source {
    int server;
    struct range *ranges;
    size_t count;
};

struct gathering {
    struct member *member;
    struct flush_block *block;
    struct source *sources;
    size_t source_count;
    struct range damage;
    int error;
};

static void add_range(struct range **ranges, size_t *count, struct range range)
{
    if (*count > 0 && (*ranges)[*count - 1].end == range.start)
        (*ranges)[*count - 1].end = range.end;
    else
        APPEND(*ranges, *count, range);
}

static void want(struct gathering *gathering, int server, struct range range)
{
    size_t i = 0;

    while (i < gathering->source_count && gathering->sources[i].server != server)
        i++;
    if (i == gathering->source_count)
        APPEND(gathering->sources, gathering->source_count, (struct source){.server = server});
    add_range(&gathering->sources[i].ranges, &gathering->sources[i].count, range);
}

/* Where the bytes of `range` go. They will be written. */
static char *claim(struct flush_block *block, struct range range)
{
    add_range(&block->runs, &block->run_count, range);
    return block->bytes + (range.start - block->range.start);
}

static int copy_own(void *arg, const struct extent *piece)
{
    struct gathering *gathering = arg;
    struct member *member = gathering->member;

    if (piece->stamp == 0)
        return 0;
    struct pool *pool = &member->server->pool;
    char *into = claim(gathering->block, extent_range(piece));
    int error = 0;
    /* Past the CPU's caches, which the application is using. */
    if (control_tier(pool->control, piece->address) == TIER_DRAM)
        stream_copy(into, pool->memory + piece->address, piece->length);
    else
        error = pool_read(pool, piece->address, piece->length, member->id, piece->offset, into);
    if (error)
        gathering->damage = extent_range(piece);
    return error;
}

/* A gap is a part that the disk has already. */
static void scatter(struct flush_block *block, const struct source *source, const struct fetch_reply *reply)
{
    const struct fetch_gap *gap = (const void *)(reply + 1);
    const struct fetch_gap *gaps_end = gap + reply->gap_count;
    const char *bytes = (const char *)gaps_end;

    for (size_t i = 0; i < source->count; i++) {
        for (struct range rest = source->ranges[i]; !range_is_empty(rest);) {
            bool has_gap = gap < gaps_end && gap->offset < rest.end;
            struct range part = {rest.start, has_gap ? gap->offset : rest.end};

            if (!range_is_empty(part))
                memcpy(claim(block, part), bytes, part.end - part.start);
            bytes += part.end - part.start;
            rest.start = part.end + (has_gap ? (gap++)->length : 0);
        }
    }
}

static int fetch_remote(struct gathering *gathering, const struct source *source)
{
    struct member *member = gathering->member;
    struct peer_message fetch = TO_PEER(fetch, member->id, (uint32_t)source->server, false, 0);
    struct packet *reply;
    int error = peer_call(member->server, source->server,
                          with_tail(fetch, source->ranges, source->count * sizeof *source->ranges), &reply);

    if (error == -EBADMSG)
        gathering->damage = (struct range){source->ranges[0].start, source->ranges[source->count - 1].end};
    if (error)
        return error;
    scatter(gathering->block, source, (const void *)reply->body);
    free(reply);
    return 0;
}

static void fetch_from(void *arg, size_t index)
{
    struct gathering *gathering = arg;
    const struct source *source = &gathering->sources[index];
    int error = 0;

    if (source->server != gathering->member->server->rank)
        error = fetch_remote(gathering, source);
    else
        for (size_t i = 0; !error && i < source->count; i++)
            error = extent_map_walk(metadata_own(gathering->member->extents), source->ranges[i], copy_own,
                                    gathering);
    if (error)
        gathering->error = error;
    free(source->ranges);
}

int gather_block(struct member *member, uint64_t stamp, struct range range, struct flush_block *block,
                 struct range *damage)
{
    struct gathering gathering = {.member = member, .block = block};
    struct extent *extents;
    size_t count;
    const uint64_t end = range.end;
    int error = member_lookup(member, &range, BLOCK_EXTENTS, &extents, &count);

    if (error)
        return error;
    range.end = min_u64(range.end, end);
    block->range = (struct range){round_down(range.start, FLUSH_ALIGNMENT), range.end};
    block->run_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (extents[i].stamp > stamp)
            want(&gathering, stamp_server(extents[i].stamp),
                 range_intersect(extent_range(&extents[i]), range));
    }
    free(extents);
    task_for_each(gathering.source_count, fetch_from, &gathering);
    stream_fence();
    free(gathering.sources);
    *damage = gathering.damage;
    return gathering.error;
}
