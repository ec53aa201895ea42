#include "server/member/eviction.h"

#include "server/member/descriptors.h"
#include "server/member/index.h"
#include "server/member/private.h"
#include "server/runtime/calls.h"

struct eviction {
    struct member *clean[TIER_COUNT];
    unsigned under_way;
    void (*on_clean)(void *arg);
    void *arg;
};

void eviction_start(struct server *server)
{
    server->eviction = NEW(struct eviction);
}

void eviction_listen(struct server *server, void (*on_clean)(void *arg), void *arg)
{
    server->eviction->on_clean = on_clean;
    server->eviction->arg = arg;
}

void eviction_delist(struct member *member)
{
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        if (member->clean[tier].prev)
            DL_DELETE2(member->server->eviction->clean[tier], member, clean[tier].prev, clean[tier].next);
        member->clean[tier].prev = NULL;
    }
}

void eviction_enlist(struct member *member)
{
    struct eviction *eviction = member->server->eviction;
    const bool has_clean_bytes = member_bytes(member) > member->dirty + member->unindexed;

    eviction_delist(member);
    for (int tier = 0; has_clean_bytes && tier < TIER_COUNT; tier++) {
        if (member->bytes[tier] > 0)
            DL_APPEND2(eviction->clean[tier], member, clean[tier].prev, clean[tier].next);
    }
    if (has_clean_bytes)
        eviction->on_clean(eviction->arg);
}

/* The metadata service lets only committed extents go. The flush that made these clean has committed them. */
void evict(struct member *member)
{
    eviction_delist(member);
    member->server->eviction->under_way++;
    index_lock(member);
    member_invalidate(member);
    must(extent_map_erase(metadata_own(member->extents), WHOLE_FILE, member->evictable));
    index_unlock(member);
    member->server->eviction->under_way--;
    if (!member->is_marked && member->handles == 0)
        peer_post(member->server, file_home(member->id), TO_PEER(evicted, member->id, false));
}

/* Its first parts must not make room for its last. */
static bool is_being_staged(const struct member *member)
{
    return member->write_handles > 0 && !member->is_marked;
}

bool evict_oldest(struct server *server, enum tier tier, bool even_if_open)
{
    struct member *member = server->eviction->clean[tier];

    while (member && member->handles > 0 && (!even_if_open || is_being_staged(member)))
        member = member->clean[tier].next;
    if (member)
        evict(member);
    return member != NULL;
}

bool eviction_has_candidates(const struct server *server, enum tier tier)
{
    return server->eviction->clean[tier] != NULL;
}

bool eviction_is_under_way(const struct server *server)
{
    return server->eviction->under_way > 0;
}
