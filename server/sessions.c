/* Processes as they come and go. */
#include "server/member.h"

static void count_application(struct server *server, struct session *session, bool arrives)
{
    if (session->identity.role != ROLE_APPLICATION)
        return;
    server->applications += arrives ? 1 : -1;
    server->totals.applications += arrives && session->identity.rank == 0;
    placement_tell(server, arrives ? PROCESS_ARRIVES : PROCESS_LEAVES, session);
    if (server->applications == (arrives ? 1 : 0))
        peer_post(server, 0, TO_PEER(presence, arrives));
}

static int greet(struct request *request, uint64_t session, uint32_t local_index)
{
    const struct server *server = request->server;
    struct hello_reply *reply = reply_room(request, sizeof *reply + sizeof server->settings);

    *reply = (struct hello_reply){
        session, server->run, (uint32_t)server->rank, (uint32_t)server->count, local_index, 0, 0};
    for (const struct session *own = server->sessions; own && !reply->job; own = own->hh.next) {
        if (own->pid == connection_pid(request->connection) && own->identity.role == ROLE_APPLICATION) {
            reply->rank = own->identity.rank;
            reply->job = own->identity.job;
        }
    }
    memcpy(reply + 1, &server->settings, sizeof server->settings);
    return 0;
}

int on_hello(struct request *request, const struct hello_message *message)
{
    struct server *server = request->server;
    struct session *session;

    if (message->session) {
        HASH_FIND(hh, server->sessions, &message->session, sizeof message->session, session);
        if (!session || session->connections == 0 || !connection_adopt(request->connection, session))
            return explain(-EIO, "the connection to the cache's server has broken");
        return 0;
    }
    if (server->lifetime.frozen)
        return refuse_when_stopping();
    uint64_t nearest = message->node_rank < message->node_size
                           ? (uint64_t)message->node_rank * (uint64_t)server->local_count / message->node_size
                           : 0;
    if (nearest != (uint64_t)server->local_index)
        return greet(request, 0, (uint32_t)nearest);

    session = NEW(struct session);
    *session = (struct session){.server = server,
                                .id = (uint64_t)server->rank << FILE_NUMBER_BITS | ++server->last_number,
                                .identity = *message,
                                .pid = connection_pid(request->connection),
                                .ring = -1};
    if (!connection_adopt(request->connection, session)) {
        free(session);
        return -EPROTO;
    }
    HASH_ADD(hh, server->sessions, id, sizeof session->id, session);
    count_application(server, session, true);
    return greet(request, session->id, (uint32_t)server->local_index);
}

int on_map(struct request *request, const struct map_message *message)
{
    struct server *server = request->server;
    struct session *session = request->session;

    (void)message;
    for (int ring = 0; session->ring < 0; ring++) {
        if (ring == MAX_WRITERS)
            return explain(-EUSERS, "a server takes %d processes at most. Start more servers on this node",
                           MAX_WRITERS);
        if (server->ring_owners[ring])
            continue;
        server->ring_owners[ring] = session;
        session->ring = ring;
        if ((uint32_t)ring >= atomic_load(&server->control->ring_count))
            atomic_store(&server->control->ring_count, (uint32_t)ring + 1);
    }
    reply_with(request, &(uint64_t){(uint64_t)session->ring}, sizeof(uint64_t));
    reply_with_descriptor(request, server->control_fd);
    return reply_with_descriptor(request, server->pool.tiers[TIER_DRAM].fd);
}

int on_log(struct request *request, const struct log_message *message)
{
    if (message->tier >= TIER_COUNT || request->server->pool.tiers[message->tier].fd < 0)
        return -EINVAL;
    return reply_with_descriptor(request, request->server->pool.tiers[message->tier].fd);
}

static void add_counters(struct totals *totals, const struct session *session)
{
    if (session->ring < 0 || session->identity.role != ROLE_APPLICATION)
        return;
    struct counters *counters = &session->server->control->rings[session->ring].counters;
    for (int kind = 0; kind < READ_KINDS; kind++)
        totals->read[kind] += atomic_load(&counters->read[kind]);
    for (int tier = 0; tier < TIER_COUNT; tier++)
        totals->written[tier] += atomic_load(&counters->written[tier]);
    totals->opens += atomic_load(&counters->delegated_opens);
    totals->blocked_ns += atomic_load(&counters->blocked_ns);
}

struct totals sessions_totals(const struct server *server)
{
    struct totals totals = server->totals;

    for (const struct session *session = server->sessions; session; session = session->hh.next)
        add_counters(&totals, session);
    return totals;
}

static void release_ring(struct session *session)
{
    struct server *server = session->server;
    struct ring *ring = &server->control->rings[session->ring];

    settle(server);
    atomic_store(&ring->tail, atomic_load(&ring->head));
    pool_abandon(&server->pool, (uint32_t)session->ring);
    pool_reclaim(&server->pool);
    add_counters(&server->totals, session);
    memset((void *)&ring->counters, 0, sizeof ring->counters);
    server->ring_owners[session->ring] = NULL;
    session->ring = -1;
}

static void unlock_files(struct session *session)
{
    for (const struct handle *handle = session->handles; handle; handle = handle->next)
        peer_post(session->server, file_home(handle->member->id),
                  TO_PEER(unlock, handle->member->id, 0, session->id));
}

static void end_session(void *arg)
{
    struct session *session = arg;
    struct server *server = session->server;

    /* Its requests may be waiting for locks: its own, or those of a process that waits for it. */
    if (session->requests > 0) {
        unlock_files(session);
        coupling_forget(server, session);
    }
    while (session->requests > 0)
        task_wait(&session->idle);
    if (session->ring >= 0) /* Or it could still be given a handle. */
        atomic_store(&server->control->rings[session->ring].delegated, 0);
    unlock_files(session);
    handles_abandon(session);
    coupling_forget(server, session);
    if (session->ring >= 0)
        release_ring(session);
    inbox_free(session);
    count_application(server, session, false);
    HASH_DEL(server->sessions, session);
    free(session);
}

void session_lose_connection(struct session *session)
{
    if (--session->connections == 0)
        task_start(end_session, session);
}
