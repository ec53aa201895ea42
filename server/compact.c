/* Compaction: the live pieces of a mostly dead chunk are copied, with their stamps, so that it can be freed.
 * The copy's record is stored before the old chunk goes, so a crash finds one or both. */
#include "server/member.h"

#include "common/whole_io.h"

struct move {
    uint64_t file;
    struct extent piece;
};

struct compaction {
    struct server *server;
    const struct record *record;
    struct move *moves;
    size_t count;
};

/* Only what this very record wrote: a later one in the chunk may lie over it. */
static int note_if_live(void *arg, const struct extent *piece)
{
    struct compaction *compaction = arg;
    const struct record *record = compaction->record;
    uint64_t end = record->address + record_bytes(record);

    if (piece->stamp != 0 && piece->address >= record->address && piece->address < end)
        APPEND(compaction->moves, compaction->count, (struct move){record->file, *piece});
    return 0;
}

static void find_live(struct compaction *compaction, const char *bytes)
{
    const struct chunk_header *header = (const void *)(bytes + CHUNK_HEADER_AT);

    for (uint32_t number = 0; record_position(number) > 0; number++) {
        const struct record *record = (const void *)(bytes + record_position(number));
        if (!record_is_valid(record) || record->generation != header->generation)
            return;
        struct member *member = member_find(compaction->server, record->file);
        compaction->record = record;
        if (member)
            must(extent_map_walk(metadata_own(member->extents),
                                 (struct range){record->offset, record_end(record)}, note_if_live,
                                 compaction));
    }
}

static void close_target(struct server *server)
{
    server->space.compactor.open = false;
    pool_seal(&server->pool, server->space.compactor.address / CHUNK_BYTES);
}

static int open_target(struct server *server, enum tier fastest)
{
    struct pool *pool = &server->pool;
    uint32_t generation;
    uint64_t chunk;

    for (enum tier tier = fastest; tier < TIER_COUNT; tier++) {
        if (pool->tiers[tier].fd < 0 || pool_take(pool, tier, OWNER_SERVER, &chunk, &generation) != 0)
            continue;
        uint64_t address = chunk * CHUNK_BYTES;
        appender_open(&server->space.compactor, address, generation,
                      tier == TIER_DRAM ? pool->memory + address : NULL, pool->tiers[tier].fd,
                      control_position(server->control, address));
        return 0;
    }
    return -ENOSPC;
}

static void adopt_batch(struct member *member, const struct extent *old)
{
    struct server *server = member->server;
    const struct appender *appender = &server->space.compactor;

    member_invalidate(member);
    for (const struct record *record = appender->batch; record < appender->batch + appender->batched;
         record++) {
        struct extent part = extent_cut(old, (struct range){record->offset, record_end(record)});

        pool_retain(&server->pool, record->address, part.length);
        member->bytes[control_tier(server->control, record->address)] += part.length;
        member->dirty += part.stamp > member->flushed ? part.length : 0;
        must(extent_map_move(metadata_own(member->extents), &part, record->address));
    }
}

static int move_piece(struct server *server, const struct move *move, char *buffer)
{
    struct appender *appender = &server->space.compactor;
    const struct extent *piece = &move->piece;
    struct piece runs = {.offset = piece->offset, .length = piece->length, .memory = buffer, .count = 1};
    int error = pool_read(&server->pool, piece->address, piece->length, move->file, piece->offset, buffer);

    for (uint64_t done = 0; !error && done < piece->length;) {
        if (!appender->open)
            error = open_target(server, control_tier(server->control, piece->address));
        if (error)
            break;
        error = appender_add(appender, move->file, &runs, &done);
        if (!error)
            error = appender_store(appender, piece->stamp);
        if (!error)
            adopt_batch(member_find(server, move->file), piece);
        appender_advance(appender);
        if (error || appender_is_full(appender))
            close_target(server);
    }
    return error;
}

static int compact_chunk(struct server *server, uint64_t chunk, char *buffer)
{
    struct compaction compaction = {.server = server};
    const uint64_t address = chunk * CHUNK_BYTES;
    const enum tier tier = control_tier(server->control, address);
    int error = 0;

    if (tier == TIER_DRAM)
        find_live(&compaction, server->pool.memory + address);
    else if (read_fully(server->pool.tiers[tier].fd, buffer, CHUNK_BYTES,
                        control_position(server->control, address)) == (int64_t)CHUNK_BYTES)
        find_live(&compaction, buffer);
    for (size_t i = 0; !error && i < compaction.count; i++)
        error = move_piece(server, &compaction.moves[i], buffer);
    free(compaction.moves);
    return error;
}

bool compact(struct server *server)
{
    const uint64_t reuses = atomic_load(&server->control->reuses);
    char *buffer = must_have(malloc(CHUNK_BYTES));
    uint64_t chunk;

    /* A chunk that fails is tried again when more of it has died. */
    for (size_t left = server->pool.sparse.count; left > 0 && pool_next_sparse(&server->pool, &chunk);
         left--) {
        int error = compact_chunk(server, chunk, buffer);
        pool_reclaim(&server->pool);
        if (error)
            break;
    }
    free(buffer);
    return atomic_load(&server->control->reuses) != reuses;
}
