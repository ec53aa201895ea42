#include "server/member/room.h"

#include "common/clock.h"
#include "common/stamp.h"
#include "server/member/descriptors.h"
#include "server/member/eviction.h"
#include "server/member/logs.h"
#include "server/member/private.h"
#include "server/member/share.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"

#define ASKS_AT_A_TIME 16 /* On each file system. */
#define PATIENCE_SECONDS 1.0
#define PAUSE_SECONDS 0.01
#define AHEAD_FROM (CHUNK_BYTES / 16) /* Fewer dirty bytes are flushed only for a writer that waits. */

enum trust {
    TRUST_FULL,
    TRUST_OWN_WRITERS, /* It has kept a writer to another file system waiting. */
    TRUST_NONE,        /* It has stalled. */
};

/* What is known of one file system. */
struct outlet {
    uint64_t lane;
    unsigned asks;
    enum trust trust;      /* Full again once a flush to it succeeds. */
    uint64_t closed_bytes; /* The dirty bytes of its closed files, counted anew by each survey. */
    struct outlet *next;
};

struct room {
    struct server *server;
    void (*on_answer)(void *arg);
    void *arg;
    struct outlet *outlets;
};

struct ask {
    struct room *room;
    struct outlet *outlet;
    uint64_t file;
    uint64_t flushed; /* The member's `flushed` when the flush was asked for. */
    bool was_dirty;
};

struct room *room_create(struct server *server, void (*on_answer)(void *arg), void *arg)
{
    return must_copy(&(struct room){server, on_answer, arg, NULL}, sizeof(struct room));
}

static struct outlet *outlet_of(struct room *room, const struct member *member)
{
    struct outlet *outlet;

    LL_SEARCH_SCALAR(room->outlets, outlet, lane, member->lane);
    if (!outlet) {
        outlet = must_copy(&(struct outlet){.lane = member->lane}, sizeof *outlet);
        LL_PREPEND(room->outlets, outlet);
    }
    return outlet;
}

static uint64_t dirty_bytes(const struct member *member)
{
    return member->dirty + member->unindexed;
}

/* A flush can end well and leave the bytes dirty, as that of an open file that was deleted does. */
static void judge_answer(const struct ask *ask, int error, double seconds)
{
    struct member *member = member_find(ask->room->server, ask->file);
    const bool is_unflushed = member && member->flushed == ask->flushed;

    if (is_unflushed && (error || ask->was_dirty))
        member->in_vain_below = ask->flushed + 1;
    if (error && seconds >= PATIENCE_SECONDS)
        ask->outlet->trust = TRUST_NONE;
    else if (!error && !is_unflushed)
        ask->outlet->trust = TRUST_FULL;
}

static void call_home(void *arg)
{
    struct ask *ask = arg;
    struct room *room = ask->room;
    const double began = seconds_now();
    const int error = peer_call(room->server, file_home(ask->file), TO_PEER(needs_space, ask->file), NULL);

    judge_answer(ask, error, seconds_now() - began);
    struct member *member = member_find(room->server, ask->file);
    /* The answer can overtake the order that allows eviction. To ask again at once would be to spin. */
    if (member && !error && member->evictable < member->flushed) {
        task_sleep(PAUSE_SECONDS);
        member = member_find(room->server, ask->file);
    }
    if (member)
        member->has_asked_for_flush = false;
    ask->outlet->asks--;
    free(ask);
    room->on_answer(room->arg);
}

static void ask_for(struct room *room, struct outlet *outlet, struct member *member)
{
    const struct ask ask = {room, outlet, member->id, member->flushed, dirty_bytes(member) > 0};

    if (member->has_asked_for_flush || outlet->asks == ASKS_AT_A_TIME || room->server->is_stopping)
        return;
    member->has_asked_for_flush = true;
    outlet->asks++;
    task_start(call_home, must_copy(&ask, sizeof ask));
}

/* Whether a flush of the file is due, and could free a chunk in one of the tiers from `first` up to `end`.
 * Only a sealed chunk is ever freed, and none has bytes from after the last was sealed. So writers that keep
 * adding to chunks of their own cannot make another wait for ever. */
static bool would_make_room(const struct member *member, enum tier first, enum tier end)
{
    if ((member->mode != FLUSH_ASYNC && member->mode != FLUSH_SYNC) ||
        member->flushed < member->in_vain_below ||
        (dirty_bytes(member) == 0 && member->evictable == member->flushed))
        return false;
    for (enum tier tier = first; tier < end; tier++) {
        const struct pool_tier *log = &logs_pool(member->server)->tiers[tier];

        if (member->bytes[tier] + member->unindexed > 0 && !log->closed && log->sealed > 0 &&
            member->evictable < stamp_through(log->sealed_at))
            return true;
    }
    return false;
}

static void begin_survey(const struct room *room)
{
    for (struct outlet *outlet = room->outlets; outlet; outlet = outlet->next)
        outlet->closed_bytes = 0;
}

/* Closed files go first: they may be the checkpoint that has to land, and an open one would slow them down.
 */
static void ask_for_open_files(struct room *room, enum tier first, enum tier end, uint64_t least)
{
    for (struct member *member = NULL; (member = member_next_holding(room->server, member));) {
        if (member->write_handles == 0 || dirty_bytes(member) < least || !would_make_room(member, first, end))
            continue;
        struct outlet *outlet = outlet_of(room, member);
        if (outlet->closed_bytes < CHUNK_BYTES)
            ask_for(room, outlet, member);
    }
}

void room_ask_ahead(struct room *room, enum tier tier, uint64_t least)
{
    uint64_t bytes = 0;

    begin_survey(room);
    for (const struct member *member = NULL; (member = member_next_holding(room->server, member));) {
        if (!would_make_room(member, tier, tier + 1))
            continue;
        bytes += min_u64(dirty_bytes(member), member->bytes[tier]);
        if (member->write_handles == 0)
            outlet_of(room, member)->closed_bytes += dirty_bytes(member);
    }
    if (bytes > 0 && bytes >= least)
        ask_for_open_files(room, tier, tier + 1, AHEAD_FROM);
}

struct room_wait room_wait_begin(const struct server *server, uint64_t file, enum tier first_tier)
{
    const struct member *member = member_find(server, file);

    return (struct room_wait){first_tier, member ? member->lane : LANE_UNKNOWN, shares_totals(server).bytes,
                              seconds_now()};
}

static bool is_out_of_patience(const struct server *server, struct room_wait *wait)
{
    const uint64_t bytes = shares_totals(server).bytes;

    if (bytes != wait->flushed_bytes)
        wait->moved_at = seconds_now();
    wait->flushed_bytes = bytes;
    return seconds_now() - wait->moved_at > PATIENCE_SECONDS;
}

bool room_is_coming(struct room *room, struct room_wait *wait)
{
    const bool is_impatient = is_out_of_patience(room->server, wait);
    bool is_coming = !is_impatient && eviction_is_under_way(room->server);

    begin_survey(room);
    for (struct member *member = NULL; (member = member_next_holding(room->server, member));) {
        if (!would_make_room(member, wait->first_tier, TIER_PFS))
            continue;
        struct outlet *outlet = outlet_of(room, member);
        const bool is_own = outlet->lane == wait->lane;

        if (is_impatient && !is_own && outlet->trust == TRUST_FULL)
            outlet->trust = TRUST_OWN_WRITERS;
        const bool is_awaited = outlet->trust == TRUST_FULL || (is_own && outlet->trust == TRUST_OWN_WRITERS);
        is_coming |= is_awaited;
        if (member->write_handles > 0)
            continue;
        outlet->closed_bytes += dirty_bytes(member);
        ask_for(room, outlet, member);
        /* There may be thousands more. */
        if (is_awaited && outlet->asks == ASKS_AT_A_TIME)
            return true;
    }
    ask_for_open_files(room, wait->first_tier, TIER_PFS, 0);
    return is_coming;
}
