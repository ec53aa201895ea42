/* The network, over nonblocking MPI. MPI has no descriptor to sleep on, so the server polls: all the time
 * while packets flow, and ever more seldom when they do not. */
#include "server/runtime/peers.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "server/runtime/loop.h"
#include "server/runtime/task.h"
#include "store/control.h"

#include <math.h>
#include <mpi.h>
#include <sched.h>
#include <sys/timerfd.h>

#define SPIN_SECONDS 200e-6
#define SPIN_SECONDS_FOR_BULK 2e-3
#define LEAST_PAUSE 20e-6
#define MOST_PAUSE 8e-3
#define MOST_PAUSE_IN_USE 1e-3 /* While applications are connected here. */
#define IDLE_PER_PAUSE 16      /* A pause is the idle time so far divided by this. */
#define BURST 64
#define STUCK_PAUSES 4
#define LEAST_STUCK_SECONDS 5

struct bulk {
    MPI_Request transfer;
    MPI_Status status;
    bool is_urgent;
    struct event done;
    struct bulk *prev, *next;
};

struct peers {
    struct packet *unsent;
    struct packet *sending;
    struct packet *receiving;
    struct bulk *bulks;
    double active_at;
    int alarm;                  /* Ends the loop's sleep. libuv's timers are too coarse. */
    _Atomic uint64_t crossings; /* Counts entries into MPI and returns, so it is odd during a call. */
};

static MPI_Request *request_of(struct packet *packet)
{
    _Static_assert(sizeof(MPI_Request) <= sizeof packet->transfer, "a packet holds its request");
    return (MPI_Request *)&packet->transfer;
}

static void on_alarm(void *arg, unsigned readiness)
{
    (void)arg, (void)readiness;
}

static void cross(struct peers *peers)
{
    counter_add(&peers->crossings, 1);
}

/* Ends the process if an MPI call does not return. MPI may wait for a lost node even in a call that should
 * not block, and then the event thread cannot call the roll. Time is counted in pauses, so that a job that
 * was suspended does not count as stuck. */
static void *end_if_stuck(void *arg)
{
    const struct server *server = arg;
    uint64_t seen = 0;

    for (int pauses = 0; pauses < STUCK_PAUSES; seen = server->peers->crossings) {
        sleep_seconds(fmax(server->settings.peer_timeout, LEAST_STUCK_SECONDS) / STUCK_PAUSES);
        pauses = seen % 2 && seen == server->peers->crossings ? pauses + 1 : 0;
    }
    log_warning("MPI does not return on %s, as when a node is lost. This server stops, and keeps its logs "
                "for recovery.",
                server->host);
    _exit(EXIT_FAILURE);
}

void peers_start(struct server *server)
{
    MPI_Comm node;

    MPI_Comm_rank(MPI_COMM_WORLD, &server->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &server->count);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &server->local_index);
    MPI_Comm_size(node, &server->local_count);
    server->node_first = server->rank;
    MPI_Bcast(&server->node_first, 1, MPI_INT, 0, node);
    MPI_Comm_free(&node);

    server->peers = NEW(struct peers);
    if (server->count == 1)
        return;
    server->peers->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    must(server->peers->alarm < 0 ? -errno : 0);
    loop_watch(server->peers->alarm, on_alarm, NULL);
    if (server->settings.peer_timeout > 0)
        must(-pthread_create(&(pthread_t){0}, NULL, end_if_stuck, server));
}

int peers_first_with(const struct server *server, bool yes)
{
    int mine = yes ? server->rank : server->count;
    int first;

    MPI_Allreduce(&mine, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return first;
}

uint64_t peers_agree(const struct server *server, uint64_t value)
{
    (void)server;
    MPI_Bcast(&value, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    return value;
}

void peers_gather(const struct server *server, const void *mine, size_t length, void *all)
{
    (void)server;
    MPI_Gather(mine, (int)length, MPI_BYTE, all, (int)length, MPI_BYTE, 0, MPI_COMM_WORLD);
}

void peers_share(const struct server *server, const void *mine, size_t length, void *all)
{
    (void)server;
    MPI_Allgather(mine, (int)length, MPI_BYTE, all, (int)length, MPI_BYTE, MPI_COMM_WORLD);
}

void peers_send(struct server *server, struct packet *packet)
{
    DL_APPEND(server->peers->unsent, packet);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): requests end in a later call. */

static bool is_through(MPI_Request *transfer, MPI_Status *status)
{
    int done = 0;

    MPI_Test(transfer, &done, status);
    return done;
}

static void await_bulk(struct peers *peers, struct bulk *bulk)
{
    DL_APPEND(peers->bulks, bulk);
    peers->active_at = seconds_now();
    event_wait(&bulk->done);
}

void peers_send_bulk(struct server *server, int to, int tag, const void *bytes, size_t length)
{
    struct bulk bulk = {.is_urgent = true};

    cross(server->peers);
    MPI_Isend(bytes, (int)length, MPI_BYTE, to, tag, MPI_COMM_WORLD, &bulk.transfer);
    cross(server->peers);
    await_bulk(server->peers, &bulk);
}

size_t peers_receive_bulk(struct server *server, int from, int tag, void *into, size_t room)
{
    struct bulk bulk = {.is_urgent = tag >= FIRST_PARCEL_TAG};
    int length;

    cross(server->peers);
    MPI_Irecv(into, (int)room, MPI_BYTE, from, tag, MPI_COMM_WORLD, &bulk.transfer);
    cross(server->peers);
    await_bulk(server->peers, &bulk);
    MPI_Get_count(&bulk.status, MPI_BYTE, &length);
    return (size_t)length;
}

static bool finish_bulks(struct peers *peers)
{
    bool progressed = false;
    struct bulk *bulk;
    struct bulk *next;

    DL_FOREACH_SAFE (peers->bulks, bulk, next) {
        if (is_through(&bulk->transfer, &bulk->status)) {
            DL_DELETE(peers->bulks, bulk);
            event_set(&bulk->done);
            progressed = true;
        }
    }
    return progressed;
}

static bool send_some(struct peers *peers)
{
    bool progressed = peers->unsent != NULL;
    struct packet *packet;
    struct packet *next;
    int tested = 0;

    DL_FOREACH (peers->unsent, packet)
        MPI_Isend(&packet->header, (int)(sizeof packet->header + packet->header.length), MPI_BYTE,
                  packet->peer, 0, MPI_COMM_WORLD, request_of(packet));
    DL_CONCAT(peers->sending, peers->unsent);
    peers->unsent = NULL;
    DL_FOREACH_SAFE (peers->sending, packet, next) {
        if (is_through(request_of(packet), MPI_STATUS_IGNORE)) {
            DL_DELETE(peers->sending, packet);
            free(packet);
            progressed = true;
        } else if (++tested == BURST) {
            break;
        }
    }
    return progressed;
}

static bool receive_some(struct server *server, void (*deliver)(struct server *, struct packet *))
{
    struct peers *peers = server->peers;
    bool progressed = false;
    MPI_Message message;
    MPI_Status status;
    int found = 1;
    int length;

    for (int i = 0; i < BURST; i++) {
        MPI_Improbe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &message, &status);
        /* MPICH looks before it makes progress, so the first call often only fetches the message. */
        if (!found && i == 0)
            continue;
        if (!found)
            break;
        MPI_Get_count(&status, MPI_BYTE, &length);
        struct packet *packet = packet_make(0, (size_t)length - sizeof packet->header);
        packet->peer = status.MPI_SOURCE;
        MPI_Imrecv(&packet->header, length, MPI_BYTE, &message, request_of(packet));
        DL_APPEND(peers->receiving, packet);
        progressed = true;
    }
    /* Packets are delivered in the order in which they were sent. */
    for (struct packet *packet;
         (packet = peers->receiving) && is_through(request_of(packet), MPI_STATUS_IGNORE);) {
        DL_DELETE(peers->receiving, packet);
        deliver(server, packet);
        progressed = true;
    }
    return progressed;
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

/* Returns how long to poll without a pause. Over TCP, bytes leave only while their sender polls, so a sender
 * spins. A receiver does not: its kernel buffers the bytes, and its core is of more use to the rank that
 * copies them out. The receiver of a parcel or of bytes for a flush does spin, since no rank needs its core
 * and a close may be waiting. */
static double spin_seconds(const struct peers *peers)
{
    if (!peers->bulks)
        return SPIN_SECONDS;
    return peers->bulks->is_urgent ? SPIN_SECONDS_FOR_BULK : 0;
}

bool peers_poll(struct server *server, bool is_in_use, void (*deliver)(struct server *, struct packet *))
{
    struct peers *peers = server->peers;

    if (server->count == 1)
        return false;
    cross(peers);
    bool sent = send_some(peers);
    bool received = receive_some(server, deliver);
    bool finished = finish_bulks(peers);
    cross(peers);
    double now = seconds_now();

    if (sent || received || finished) {
        peers->active_at = now;
        return true;
    }
    double idle = now - peers->active_at;
    if (idle < spin_seconds(peers)) {
        sched_yield();
        return true;
    }
    bool in_use = is_in_use || peers->sending || peers->receiving || peers->bulks;
    double pause =
        fmin(fmax(idle / IDLE_PER_PAUSE, LEAST_PAUSE), in_use && idle < 1 ? MOST_PAUSE_IN_USE : MOST_PAUSE);
    timerfd_settime(peers->alarm, 0, &(struct itimerspec){.it_value.tv_nsec = (long)(pause * 1e9)}, NULL);
    return false;
}

bool peers_have_sent_all(const struct server *server)
{
    return !server->peers->unsent && !server->peers->sending;
}
