#include "tests/world/platform.h"

#include "server/hosts/placement.h"
#include "server/runtime/loop.h"
#include "server/runtime/peers.h"
#include "server/runtime/task.h"
#include "server/runtime/threads.h"
#include "store/control.h"
#include "tests/world/sockets.h"

#include <math.h>

#define MOST_SERVERS MOST_NODES
#define STORAGE_MEMORY_FACTOR 6
#define LAUNCHER_TIME (100 * MILLISECONDS)

struct callback {
    struct platform *platform;
    void (*work)(void *arg); /* On a worker, first. */
    void (*fire)(void *arg);
    void *arg;
    struct callback *prev, *next;
};

struct watch {
    int fd; /* -1 once it is over. */
    void (*ready)(void *arg, unsigned readiness);
    void *arg;
    struct watch *prev, *next;
};

struct bulk {
    int from;
    int tag;
    void *bytes;
    size_t length;
    struct platform *to;
    struct bulk *prev, *next;
};

struct platform {
    struct process *process;
    struct thread *thread;
    struct server server;
    struct callback *due;
    struct watch *watches;
    struct packet *arrived;
    struct bulk *bulks; /* That have arrived. */
    struct waiters bulk_arrived;
};

static struct {
    struct platform *platforms[MOST_SERVERS];
    struct server_terms terms;
    int count;
    int per_node;
    int serving;
    int ended;
    int ended_well;
    bool are_dying;
    bool die_silently;

    /* The collective call under way. */
    const void *contributions[MOST_SERVERS];
    int arrivals;
    uint64_t barriers;
} servers;

static struct platform *here(void)
{
    return this_process()->platform;
}

/* server/runtime/loop.h and threads.h */

static void make_due(void *arg)
{
    struct callback *callback = arg;

    DL_APPEND(callback->platform->due, callback);
    thread_wake(callback->platform->thread);
}

void loop_after(double seconds, void (*fire)(void *arg), void *arg)
{
    network_at(
        &network, network.now + (uint64_t)ceil(fmax(seconds, 0) * 1000) * MILLISECONDS + pick(100), make_due,
        must_copy(&(struct callback){.platform = here(), .fire = fire, .arg = arg}, sizeof(struct callback)));
}

static void work_then_report(void *arg)
{
    struct callback *callback = arg;

    callback->work(callback->arg);
    make_due(callback);
}

void thread_run(void (*work)(void *arg), void (*done)(void *arg), void *arg)
{
    const struct callback callback = {.platform = here(), .work = work, .fire = done, .arg = arg};

    thread_start(this_process(), work_then_report, must_copy(&callback, sizeof callback));
}

struct watch *loop_watch(int fd, void (*ready)(void *arg, unsigned readiness), void *arg)
{
    struct watch *watch = NEW(struct watch);

    *watch = (struct watch){.fd = fd, .ready = ready, .arg = arg};
    DL_APPEND(here()->watches, watch);
    return watch;
}

void loop_watch_writing(struct watch *watch, bool wanted)
{
    (void)watch, (void)wanted;
    fail("a simulated socket is never full");
}

void loop_unwatch(struct watch *watch)
{
    watch->fd = -1;
}

static bool make_callbacks(struct platform *platform)
{
    bool any = platform->due != NULL;

    for (struct callback *callback; (callback = platform->due); free(callback)) {
        DL_DELETE(platform->due, callback);
        callback->fire(callback->arg);
    }
    for (struct watch *watch = platform->watches, *next; watch; watch = next) {
        if (watch->fd >= 0 && socket_is_readable(watch->fd)) {
            watch->ready(watch->arg, READY_TO_READ);
            any = true;
        }
        next = watch->next;
        if (watch->fd < 0) {
            DL_DELETE(platform->watches, watch);
            free(watch);
        }
    }
    return any;
}

void loop_run(bool may_sleep)
{
    while (!make_callbacks(here()) && may_sleep && !here()->arrived)
        thread_block();
}

/* server/runtime/peers.h */

static void barrier(void)
{
    const uint64_t number = servers.barriers;

    if (++servers.arrivals == servers.count) {
        servers.arrivals = 0;
        servers.barriers++;
        for (int rank = 0; rank < servers.count; rank++)
            thread_wake(servers.platforms[rank]->thread);
    }
    while (servers.barriers == number)
        thread_block();
}

/* Each contribution can be read until the next barrier. */
static void contribute(const struct server *server, const void *mine)
{
    servers.contributions[server->rank] = mine;
    barrier();
}

void peers_start(struct server *server)
{
    server->count = servers.count;
    server->local_count = servers.per_node;
    server->local_index = server->rank % servers.per_node;
    server->node_first = server->rank - server->local_index;
}

int peers_first_with(const struct server *server, bool yes)
{
    int first = 0;

    contribute(server, yes ? server : NULL);
    while (first < servers.count && !servers.contributions[first])
        first++;
    barrier();
    return first;
}

uint64_t peers_agree(const struct server *server, uint64_t value)
{
    contribute(server, &value);
    const uint64_t agreed = *(const uint64_t *)servers.contributions[0];
    barrier();
    return agreed; /* NOLINT(clang-analyzer-core.StackAddressEscape): nobody reads it after the barrier. */
}

void peers_gather(const struct server *server, const void *mine, size_t length, void *all)
{
    contribute(server, mine);
    for (int rank = 0; server->rank == 0 && rank < servers.count; rank++)
        memcpy((char *)all + (size_t)rank * length, servers.contributions[rank], length);
    barrier();
}

void peers_share(const struct server *server, const void *mine, size_t length, void *all)
{
    contribute(server, mine);
    for (int rank = 0; rank < servers.count; rank++)
        memcpy((char *)all + (size_t)rank * length, servers.contributions[rank], length);
    barrier();
}

static void packet_arrives(void *arg)
{
    struct packet *packet = arg;
    struct platform *to = servers.platforms[packet->transfer];

    DL_APPEND(to->arrived, packet);
    thread_wake(to->thread);
}

void peers_send(struct server *server, struct packet *packet)
{
    process_take_step();
    packet->transfer = packet->peer;
    packet->peer = server->rank;
    network_send(&network, server->rank, (int)packet->transfer, packet_arrives, packet);
}

static void take_bulk(void *arg)
{
    struct bulk *bulk = arg;

    DL_APPEND(bulk->to->bulks, bulk);
    task_wake_all(&bulk->to->bulk_arrived);
}

void peers_send_bulk(struct server *server, int to, int tag, const void *bytes, size_t length)
{
    /* MPI reads the bytes at any time until the send is over. */
    task_sleep((double)pick(3) * 1e-3);
    const struct bulk bulk = {server->rank, tag, must_copy(bytes, length), length, servers.platforms[to],
                              NULL,         NULL};
    const struct callback callback = {
        .platform = bulk.to, .fire = take_bulk, .arg = must_copy(&bulk, sizeof bulk)};

    network_send(&network, server->rank, to, make_due, must_copy(&callback, sizeof callback));
}

size_t peers_receive_bulk(struct server *server, int from, int tag, void *into, size_t room)
{
    struct platform *platform = servers.platforms[server->rank];

    for (;; task_wait(&platform->bulk_arrived)) {
        for (struct bulk *bulk = platform->bulks; bulk; bulk = bulk->next) {
            if (bulk->from != from || bulk->tag != tag)
                continue;
            const size_t length = min_u64(bulk->length, room);
            memcpy(into, bulk->bytes, length);
            DL_DELETE(platform->bulks, bulk);
            free(bulk->bytes);
            free(bulk);
            return length;
        }
    }
}

bool peers_poll(struct server *server, bool is_in_use, void (*deliver)(struct server *, struct packet *))
{
    struct platform *platform = servers.platforms[server->rank];
    const bool any = platform->arrived != NULL;

    (void)is_in_use;
    for (struct packet *packet; (packet = platform->arrived);) {
        DL_DELETE(platform->arrived, packet);
        deliver(server, packet);
    }
    return any;
}

bool peers_have_sent_all(const struct server *server)
{
    (void)server;
    return true;
}

/* server/hosts/placement.h: there are no cores to place anything on. */

void placement_start(struct server *server)
{
    (void)server;
}

void placement_announce(struct server *server)
{
    (void)server;
}

void placement_count_rank(struct server *server, int pid, const struct hello_message *identity, bool arrives)
{
    (void)server, (void)pid, (void)identity, (void)arrives;
}

void placement_count_flush(struct server *server, bool begins)
{
    (void)server, (void)begins;
}

json_t *placement_bindings(const struct server *server)
{
    (void)server;
    return json_array();
}

int on_placement(struct request *request, const struct placement_message *message)
{
    (void)request, (void)message;
    return 0;
}

/* The launcher */

static void kill_later(void *process)
{
    process_kill(process);
}

static void on_death(struct process *process)
{
    struct control *control = process->platform->server.control;

    control->life.__data.__lock |= FUTEX_OWNER_DIED;
    servers.ended++;
    if (!process->was_killed || servers.are_dying)
        return;
    servers.are_dying = true;
    if (servers.die_silently)
        return;
    const uint64_t time = one_in(2) ? LAUNCHER_TIME : 1 + pick(MILLISECONDS);
    for (int rank = 0; rank < servers.count; rank++)
        network_later(&network, time, kill_later, servers.platforms[rank]->process);
}

static void run_server(void *arg)
{
    struct platform *platform = arg;

    gethostname(platform->server.host, sizeof platform->server.host);
    if (pattern_list_matches_host(platform->server.settings.storage_hosts, platform->server.host))
        platform->server.settings.dram_size *= STORAGE_MEMORY_FACTOR;
    if (!server_start(&platform->server, &servers.terms, 0))
        fail("the servers do not start");
    platform->process->event_thread = this_thread();
    platform->process->on_death = on_death;
    servers.serving++;
    const bool is_well = server_serve(&platform->server);
    platform->process->event_thread = NULL;
    server_clean_up(&platform->server);
    servers.ended_well += is_well;
    process_exit(platform->process);
}

void servers_start(const struct settings *settings, const struct server_terms *terms, int count, int per_node)
{
    servers.terms = *terms;
    servers.count = count;
    servers.per_node = per_node;
    for (int rank = 0; rank < count; rank++) {
        struct platform *platform = servers.platforms[rank] = NEW(struct platform);

        platform->server.settings = *settings;
        platform->server.rank = rank;
        platform->process = process_make(rank / per_node, "server");
        platform->process->platform = platform;
        platform->thread = thread_start(platform->process, run_server, platform);
    }
    while (servers.serving < count)
        thread_sleep(MILLISECONDS);
}

struct process *server_process(int rank)
{
    return servers.platforms[rank]->process;
}

const struct server *server_of(int rank)
{
    return &servers.platforms[rank]->server;
}

void servers_die_silently(void)
{
    servers.die_silently = true;
}

bool servers_are_dying(void)
{
    return servers.are_dying;
}

bool servers_have_ended(void)
{
    return servers.ended == servers.count;
}

bool servers_ended_well(void)
{
    return servers.ended_well == servers.count;
}
