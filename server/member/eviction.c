#include "server/member/eviction.h"

#include "server/member/descriptors.h"
#include "server/member/index.h"
#include "server/member/private.h"
#include "server/runtime/calls.h"

/* Each file counts against UNIVISTOR_INDEX_MEMORY with this many bytes, plus its path once at the member and
 * once at the home. */
#define FILE_BYTES 2120
#define LEAST_MEMORY MIB
#define LOOKS 8 /* Each use of a file looks at this many of a list for one to drop. */

/* When there are too many files, they go in this order. */
enum standing {
    STANDING_FLUSHED,
    STANDING_STAGED, /* Or only read here, and so perhaps staged on another server. */
    STANDING_MARKED, /* These never go. */
    STANDING_COUNT,
};

/* Each list has the longest unused first. */
struct eviction {
    struct member *clean[TIER_COUNT];
    struct member *counted[STANDING_COUNT];
    uint64_t weights[STANDING_COUNT]; /* The sum for each list, without files that are being dropped. */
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

static void delist_bytes(struct member *member)
{
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        if (member->clean[tier].prev)
            DL_DELETE2(member->server->eviction->clean[tier], member, clean[tier].prev, clean[tier].next);
        member->clean[tier].prev = NULL;
    }
}

static void uncount(struct member *member)
{
    struct eviction *eviction = member->server->eviction;

    if (!member->counted.prev)
        return;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is listed. */
    DL_DELETE2(eviction->counted[member->standing], member, counted.prev, counted.next);
    member->counted.prev = NULL;
    eviction->weights[member->standing] -= member->weight;
}

static void count(struct member *member)
{
    struct eviction *eviction = member->server->eviction;

    member->was_written |= member->is_marked;
    member->standing = member->is_marked     ? STANDING_MARKED
                       : member->was_written ? STANDING_FLUSHED
                                             : STANDING_STAGED;
    DL_APPEND2(eviction->counted[member->standing], member, counted.prev, counted.next);
    member->weight = (uint32_t)(FILE_BYTES + 2 * strlen(member->path));
    eviction->weights[member->standing] += member->weight;
}

/* Staged files are dropped only to make way for other staged files. Marked files are flushed sooner or later,
 * and can be dropped then. */
static bool has_too_many(const struct server *server, enum standing standing)
{
    const uint64_t *weights = server->eviction->weights;
    const uint64_t others =
        standing == STANDING_FLUSHED ? weights[STANDING_STAGED] + weights[STANDING_MARKED] : 0;

    return server->eviction->counted[standing] &&
           weights[standing] + others >= max_u64(server->settings.index_memory, LEAST_MEMORY);
}

/* Each file costs heap at its members and its home, however few its bytes. Files that are open go to the
 * back. */
static void make_room_for_a_file(struct server *server)
{
    struct eviction *eviction = server->eviction;

    for (enum standing standing = 0; standing < STANDING_MARKED; standing++) {
        for (int looks = 0; looks < LOOKS && has_too_many(server, standing); looks++) {
            struct member *member = eviction->counted[standing];

            uncount(member);
            if (member->handles > 0)
                count(member);
            else
                peer_post(server, file_home(member->id), TO_PEER(evicted, member->id, .everywhere = true));
        }
    }
}

void eviction_delist(struct member *member)
{
    delist_bytes(member);
    uncount(member);
}

void eviction_enlist(struct member *member)
{
    struct eviction *eviction = member->server->eviction;
    const bool has_clean_bytes = member_bytes(member) > member->dirty + member->unindexed;

    eviction_delist(member);
    make_room_for_a_file(member->server);
    count(member);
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
    delist_bytes(member);
    member->server->eviction->under_way++;
    index_lock(member);
    member_invalidate(member);
    must(extent_map_erase(metadata_own(member->extents), WHOLE_FILE, member->evictable));
    index_unlock(member);
    member->server->eviction->under_way--;
    if (!member->is_marked && member->handles == 0)
        peer_post(member->server, file_home(member->id), TO_PEER(evicted, member->id, false));
}

/* A file that is being staged is not evicted, or its first parts would be dropped to make room for its
 * last. */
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
