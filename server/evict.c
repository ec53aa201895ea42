/* Dropping bytes that the disk has too: whole files, longest unused first. */
#include "server/home.h"
#include "server/member.h"

void evict_delist(struct member *member)
{
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        if (member->clean[tier].prev)
            DL_DELETE2(member->server->space.clean[tier], member, clean[tier].prev, clean[tier].next);
        member->clean[tier].prev = NULL;
    }
}

void evict_enlist(struct member *member)
{
    evict_delist(member);
    for (int tier = 0; member_bytes(member) > member->dirty && tier < TIER_COUNT; tier++) {
        if (member->bytes[tier] > 0)
            DL_APPEND2(member->server->space.clean[tier], member, clean[tier].prev, clean[tier].next);
    }
}

/* The flush that made these bytes clean has committed them. */
void evict(struct member *member)
{
    struct server *server = member->server;

    evict_delist(member);
    member_invalidate(member);
    must(extent_map_erase(metadata_own(member->extents), WHOLE_FILE, member->evictable));
    pool_reclaim(&server->pool);
    if (!member->marked && member->handles == 0)
        peer_post(server, file_home(member->id), TO_PEER(home_notice, member->id, NOTE_EVICTED));
}

bool evict_oldest(struct server *server, enum tier tier, bool even_open)
{
    struct member *member = server->space.clean[tier];

    while (member && member->handles > 0 && !even_open)
        member = member->clean[tier].next;
    if (member)
        evict(member);
    return member != NULL;
}
