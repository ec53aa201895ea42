#include "server/api/sessions.h"

#include "common/clock.h"
#include "server/api/handles.h"
#include "server/api/inbox.h"
#include "server/api/private.h"
#include "server/api/turns.h"
#include "server/deferred/deferral.h"
#include "server/home/homes.h"
#include "server/hosts/placement.h"
#include "server/hosts/workflow.h"
#include "server/member/drain.h"
#include "server/member/logs.h"
#include "server/member/rings.h"
#include "server/runtime/calls.h"
#include "server/runtime/connections.h"

struct sessions {
    struct session *table;
    unsigned ranks;
    uint64_t told_job; /* The job that last called `sessions_may_tell`. */
    /* These are the totals of the sessions that have ended, but `applications` counts the running ones too.
     */
    struct session_totals ended;
};

void sessions_start(struct server *server)
{
    server->sessions = NEW(struct sessions);
}

bool sessions_have_applications(const struct server *server)
{
    return server->activity.applications > 0;
}

unsigned sessions_count_remote(const struct server *server)
{
    unsigned count = 0;

    for (const struct session *session = server->sessions->table; session; session = session->hh.next)
        count += session->identity.origin != 0 && session->identity.role != ROLE_TOOL;
    return count;
}

bool sessions_may_tell(const struct session *session)
{
    struct sessions *sessions = session->server->sessions;
    const bool is_first = sessions->told_job != session->identity.job;

    sessions->told_job = session->identity.job;
    return is_first;
}

void session_begin_request(struct session *session)
{
    session_use(session);
    if (session->identity.role != ROLE_TOOL)
        session->server->activity.asked_at = seconds_now();
}

void session_end_request(struct session *session)
{
    session_unuse(session);
}

/* Only ranks keep the servers alive: a job script's `cat` must not end them before its first `mpirun`. */
static void count_rank(struct session *session, bool arrives)
{
    struct server *server = session->server;
    struct sessions *sessions = server->sessions;

    sessions->ranks += arrives ? 1 : -1;
    sessions->ended.applications += arrives && session->identity.rank == 0;
    if (!session->identity.origin)
        placement_count_rank(server, session->pid, &session->identity, arrives);
    if (sessions->ranks == (arrives ? 1 : 0))
        peer_post(server, 0, TO_PEER(presence, arrives));
}

static void count_application(struct session *session, bool arrives)
{
    struct server *server = session->server;

    if (session->identity.role == ROLE_TOOL)
        return;
    server->activity.applications += arrives ? 1 : -1;
    if (server->activity.applications == 0)
        homes_note_departure(server);
    if (session->identity.role == ROLE_APPLICATION)
        count_rank(session, arrives);
}

static bool adopt(struct session *session, struct connection *connection)
{
    const bool is_adopted = connection_adopt(connection, session);

    session->connections += is_adopted;
    return is_adopted;
}

static int greet(struct request *request, uint64_t origin, uint64_t session, uint32_t local_index)
{
    const struct server *server = request->server;
    struct hello_reply *reply = reply_room(request, sizeof *reply + sizeof server->settings);

    *reply = (struct hello_reply){
        session, server->run, (uint32_t)server->rank, (uint32_t)server->count, local_index, 0, 0};
    for (const struct session *own = server->sessions->table; own && !reply->job; own = own->hh.next) {
        if (own->pid == connection_pid(request->connection) && own->identity.origin == origin &&
            own->identity.role != ROLE_TOOL && own->connections > 0) {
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
        HASH_FIND(hh, server->sessions->table, &message->session, sizeof message->session, session);
        if (!session || session->connections == 0 || !adopt(session, request->connection))
            return explain(-EIO, "the connection to the cache's server has broken");
        return 0;
    }
    if (server->is_stopping)
        return refuse_when_stopping();
    uint64_t nearest = message->node_rank < message->node_size
                           ? (uint64_t)message->node_rank * (uint64_t)server->local_count / message->node_size
                           : 0;
    if (nearest != (uint64_t)server->local_index)
        return greet(request, message->origin, 0, (uint32_t)nearest);

    session = NEW(struct session);
    *session = (struct session){.server = server,
                                .id = server_new_id(server),
                                .identity = *message,
                                .pid = connection_pid(request->connection),
                                .ring = -1};
    if (!adopt(session, request->connection)) {
        free(session);
        return -EPROTO;
    }
    HASH_ADD(hh, server->sessions->table, id, sizeof session->id, session);
    count_application(session, true);
    return greet(request, message->origin, session->id, (uint32_t)server->local_index);
}

int on_enlist(struct request *request, const struct enlist_message *message)
{
    struct session *session = request->session;

    if (session->identity.role != ROLE_POSIX)
        return -EINVAL;
    session->identity = (struct hello_message){0,
                                               message->job,
                                               ROLE_APPLICATION,
                                               message->rank,
                                               message->node_rank,
                                               message->node_size,
                                               session->identity.origin};
    count_rank(session, true);
    return 0;
}

int on_map(struct request *request, const struct map_message *message)
{
    struct server *server = request->server;
    struct session *session = request->session;

    (void)message;
    if (session->ring < 0) {
        const int ring = rings_take(server, session);
        if (ring < 0)
            return ring;
        session->ring = ring;
    }
    reply_with(request, &(uint64_t){(uint64_t)session->ring}, sizeof(uint64_t));
    reply_with_descriptor(request, logs_control_fd(server));
    return reply_with_descriptor(request, logs_pool(server)->tiers[TIER_DRAM].fd);
}

static void add_counters(struct session_totals *totals, const struct session *session)
{
    if (session->ring < 0 || session->identity.role == ROLE_TOOL)
        return;
    struct counters *counters = &session->server->control->rings[session->ring].counters;
    for (int kind = 0; kind < READ_KINDS; kind++)
        totals->read[kind] += atomic_load(&counters->read[kind]);
    for (int tier = 0; tier < TIER_COUNT; tier++)
        totals->written[tier] += atomic_load(&counters->written[tier]);
    totals->opens += session->opens + atomic_load(&counters->delegated_opens);
    totals->blocked_ns += atomic_load(&counters->blocked_ns);
    totals->slowest_ns = max_u64(totals->slowest_ns, atomic_load(&counters->slowest_ns));
}

struct session_totals sessions_totals(const struct server *server)
{
    struct session_totals totals = server->sessions->ended;

    for (const struct session *session = server->sessions->table; session; session = session->hh.next)
        add_counters(&totals, session);
    return totals;
}

static void await_unused(struct session *session)
{
    while (session->users > 0)
        task_wait(&session->unused);
}

/* Tasks begin in order, so each request that the process sent has begun before this. */
static void end_session(void *arg)
{
    struct session *session = arg;
    struct server *server = session->server;

    if (session->ring >= 0)
        rings_user(server, (uint32_t)session->ring)->has_left = true;
    /* Its requests may be waiting for locks: its own, or those of a process that waits for it. */
    if (session->users > 0) {
        handles_unlock(session);
        workflow_host_forget(server, session, session_closes(session, KIND_POSIX));
    }
    await_unused(session);
    if (session->ring >= 0) /* Otherwise a recall of its delegation would give it a new handle. */
        atomic_store(&server->control->rings[session->ring].delegated, 0);
    turn_end(session);
    handles_unlock(session);
    handles_abandon(session);
    deferral_end_session(server, session, session->closes, session->has_departed);
    await_unused(session); /* A stop may be closing some of its handles. */
    workflow_host_forget(server, session, session_closes(session, KIND_POSIX));
    add_counters(&server->sessions->ended, session);
    if (session->ring >= 0) {
        drain(server);
        rings_give_back(server, (uint32_t)session->ring);
    }
    inbox_free(session);
    count_application(session, false);
    HASH_DEL(server->sessions->table, session);
    free(session->awaited);
    free(session);
}

void session_lose_connection(struct session *session)
{
    if (--session->connections == 0)
        task_start(end_session, session);
}
