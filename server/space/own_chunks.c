#include "server/space/own_chunks.h"

#include "server/member/eviction.h"
#include "server/member/logs.h"
#include "server/space/growth.h"

bool own_chunk_take(struct server *server, enum tier tier,
                    bool (*is_allowed)(const struct server *, enum tier), struct chunk_reply *given)
{
    uint32_t generation;
    uint64_t chunk;

    while (is_allowed(server, tier)) {
        const bool can_grow = tier == TIER_DRAM && growth_left(server) > 0;

        if (pool_take(logs_pool(server), tier, OWNER_SERVER, &chunk, &generation)) {
            *given = (struct chunk_reply){chunk * CHUNK_BYTES, generation};
            return true;
        }
        if (!(can_grow && growth_comes_first(server)) && evict_oldest(server, tier, !can_grow))
            continue;
        if (!can_grow)
            break;
        growth_await(server);
    }
    return false;
}

void own_chunk_give_back(struct server *server, uint64_t address)
{
    pool_seal(logs_pool(server), address / CHUNK_BYTES);
    logs_reclaim(server);
}
