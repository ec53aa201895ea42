#include "server/space/live_pieces.h"

#include "common/fatal.h"
#include "common/whole_io.h"
#include "server/member/index.h"
#include "server/member/logs.h"
#include "server/runtime/disk.h"

struct search {
    const struct pool *pool;
    uint64_t address;
    char *buffer;
    const struct record *record;
    struct live_pieces *live;
};

/* Notes a piece only if this very record wrote it, since a later record in the chunk may have overwritten
 * it. */
static int note_if_live(void *arg, const struct extent *piece)
{
    const struct search *search = arg;
    const struct record *record = search->record;

    if (piece->stamp != 0 && piece->address >= record->address &&
        piece->address < record->address + record_bytes(record))
        APPEND(search->live->all, search->live->count, (struct live_piece){record->file, *piece});
    return 0;
}

static int read_chunk(void *arg)
{
    const struct search *search = arg;
    const struct control *control = search->pool->control;
    const int64_t got = read_fully(search->pool->tiers[control_tier(control, search->address)].fd,
                                   search->buffer, CHUNK_BYTES, control_position(control, search->address));

    return got < 0 ? (int)got : got < (int64_t)CHUNK_BYTES ? -ERR_DAMAGED : 0;
}

int live_pieces_find(struct server *server, uint64_t address, char *buffer, struct live_pieces *live)
{
    struct search search = {.pool = logs_pool(server), .address = address, .buffer = buffer, .live = live};
    const enum tier tier = control_tier(server->control, address);
    const char *bytes = tier == TIER_DRAM ? search.pool->memory + address : buffer;
    const struct chunk_header *header = (const void *)(bytes + CHUNK_HEADER_AT);
    int error = tier == TIER_DRAM ? 0 : disk_run(server, LANE_OF_TIER(tier), read_chunk, &search);

    for (uint32_t number = 0; !error && record_position(number) > 0; number++) {
        const struct record *record = search.record = (const void *)(bytes + record_position(number));
        if (!record_is_valid(record) || record->generation != header->generation)
            break;
        struct member *member = member_find(server, record->file);
        if (member)
            error =
                index_walk(member, (struct range){record->offset, record_end(record)}, note_if_live, &search);
    }
    return error;
}
