#include "server/member/extents.h"

#include "server/member/drain.h"
#include "server/member/index.h"
#include "server/member/pages.h"
#include "server/member/private.h"
#include "server/member/slots.h"
#include "server/runtime/calls.h"

static void send_bytes(void *server, int to, const void *bytes, size_t length)
{
    peer_post(server, to, with_tail(TO_PEER(metadata, 0), bytes, length));
}

static void drain_for(void *server, void *member)
{
    drain(server);
    index_catch_up(member);
}

static void write_lease(void *server, void *member, uint64_t range_index, bool held)
{
    (void)server;
    member_set_lease(member, range_index, held);
}

static void invalidate(void *server, void *member)
{
    (void)server;
    member_invalidate(member);
}

static void release(void *server, void *member, const struct extent *piece)
{
    (void)server;
    index_release(member, piece);
}

void extents_start(struct server *server, const char *index)
{
    const struct metadata_host host = {server->rank, server,     send_bytes, drain_for,
                                       write_lease,  invalidate, release};

    server->metadata =
        must_have(metadata_create(&host, pages_start(server, index), server->settings.index_memory));
}

uint64_t extents_count(const struct server *server)
{
    return metadata_extent_count(server->metadata);
}

/* Tasks get the mutex in the order of their messages. Without a member, the file has been dropped here. */
int on_metadata(struct request *request, const struct metadata_message *message)
{
    struct server *server = request->server;
    struct member *member = member_find(server, metadata_message_file(request->tail, request->tail_length));

    (void)message;
    if (member)
        index_lock(member);
    must(metadata_receive(server->metadata, request->peer, request->tail, request->tail_length));
    if (member)
        index_unlock(member);
    return 0;
}

/* A call of the service that answers later. */
struct pending {
    struct member *member;
    struct event answered;
    int status;
    uint64_t conflict;
    extents_found found;
    void *arg;
};

/* The answer comes in a message, whose task needs the mutex. */
static int unlock_and_await(struct pending *pending)
{
    member_pin(pending->member);
    index_unlock(pending->member);
    event_wait(&pending->answered);
    member_unpin(pending->member);
    return pending->status;
}

static void committed(void *arg, int status, uint64_t conflict)
{
    struct pending *pending = arg;

    pending->status = status;
    pending->conflict = conflict;
    event_set(&pending->answered);
}

int extents_commit(struct member *member, uint64_t *conflict)
{
    struct pending pending = {.member = member};

    drain(member->server);
    index_lock(member);
    metadata_commit(member->extents, committed, &pending);
    int error = unlock_and_await(&pending);
    *conflict = pending.conflict;
    return error;
}

static void looked_up(void *arg, int status, struct range window, const struct extent *extents, size_t count)
{
    struct pending *pending = arg;

    pending->status = status;
    if (status == 0)
        pending->found(pending->arg, window, pending->member->indexed_fence, extents, count);
    event_set(&pending->answered);
}

int extents_look_up(struct member *member, struct range range, size_t limit, extents_found found, void *arg)
{
    struct pending pending = {.member = member, .found = found, .arg = arg};

    drain(member->server);
    index_lock(member);
    metadata_lookup(member->extents, range, limit, looked_up, &pending);
    return unlock_and_await(&pending);
}

bool extents_are_few(const struct member *member, size_t most)
{
    return extent_map_count(metadata_own(member->extents)) <= most;
}
