#include "server/run.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "common/instance.h"
#include "common/stamp.h"
#include "recovery/board.h"
#include "recovery/liveness.h"
#include "recovery/recovery.h"
#include "server/api/handles.h"
#include "server/api/roll_call.h"
#include "server/api/sessions.h"
#include "server/api/stop.h"
#include "server/deferred/deferral.h"
#include "server/dispatch.h"
#include "server/home/homes.h"
#include "server/hosts/bridge.h"
#include "server/hosts/on_flush.h"
#include "server/hosts/placement.h"
#include "server/hosts/workflow.h"
#include "server/member/copies.h"
#include "server/member/descriptors.h"
#include "server/member/eviction.h"
#include "server/member/extents.h"
#include "server/member/loans.h"
#include "server/member/mirror.h"
#include "server/member/obey.h"
#include "server/member/rings.h"
#include "server/member/share.h"
#include "server/member/slots.h"
#include "server/member/views.h"
#include "server/rounds/keeping.h"
#include "server/runtime/calls.h"
#include "server/runtime/connections.h"
#include "server/runtime/disk.h"
#include "server/runtime/loop.h"
#include "server/runtime/orders.h"
#include "server/runtime/peers.h"
#include "server/runtime/roles.h"
#include "server/runtime/task.h"
#include "server/space/allocate.h"
#include "server/space/compact.h"
#include "server/space/growth.h"
#include "server/space/lender.h"
#include "server/space/overflow.h"
#include "server/space/tiers.h"
#include "store/names.h"

#include <sys/random.h>

#define FOLDER_TRIES 20
#define LAST_WORDS_SECONDS 5
#define BREAK_OFF_SECONDS 0.5 /* A send to a silent server never completes. */

/* Collective. The lowest rank with an error prints it. */
static bool all_succeed(const struct server *server, int error)
{
    const int first = peers_first_with(server, error != 0);

    if (first == server->rank)
        log_warning("%s", explanation(error));
    return first == server->count;
}

static int draw_run(struct server *server)
{
    uint64_t run = 0;
    const int error = getrandom(&run, sizeof run, 0) < 0 ? -errno : 0;

    server->run = peers_agree(server, run);
    return error ? explain(error, "cannot draw a random number: %s.", error_text(error)) : 0;
}

static int take_place(struct server *server)
{
    char path[PATH_MAX];

    /* A recovery, or a server that is just leaving, may remove the folder while it is empty. */
    server->place_lock = -ENOENT;
    for (int tries = 0; server->place_lock == -ENOENT && tries < FOLDER_TRIES; tries++) {
        int error = instance_folder(&server->settings, true, server->folder);
        if (error == -ENOENT && tries + 1 < FOLDER_TRIES)
            continue;
        if (error)
            return error;
        place_path(path, server->folder, server->local_index, "lock");
        server->place_lock = lock_file(path);
    }
    if (server->place_lock == -ERR_IN_USE)
        return explain(-EBUSY,
                       "instance '%s' is running on %s already. Stop it, or set another UNIVISTOR_INSTANCE.",
                       server->settings.instance, server->host);
    if (server->place_lock < 0)
        return explain(server->place_lock, "cannot lock %s: %s.", path, error_text(server->place_lock));
    return 0;
}

/* Collective. A failure is no error if all servers are on one node, which can be recovered without a
 * roster. */
static int put_roster(struct server *server)
{
    const struct board board = board_of(server->settings.state_dir, server->run);
    struct roster_entry *roster = must_have(calloc(server->rank == 0 ? server->count : 1, sizeof *roster));
    struct roster_entry mine = {0};
    char folder[PATH_MAX];
    int error = 0;

    snprintf(mine.host, sizeof mine.host, "%s", server->host);
    snprintf(mine.folder, sizeof mine.folder, "%s",
             realpath(server->folder, folder) ? folder : server->folder);
    peers_gather(server, &mine, sizeof mine, roster);
    if (server->rank == 0)
        error = board_put(&board, POSTING_ROSTER, 0, roster, (size_t)server->count * sizeof mine);
    if (server->rank == 0 && !error)
        liveness_take_lock(&board);
    free(roster);
    if (!error || server->local_count == server->count)
        return 0;
    return explain(error, "cannot write to %s: %s. Set UNIVISTOR_STATE_DIR to a folder that all nodes share.",
                   board.path, error_text(error));
}

/* Collective. */
static void test_lock(const struct server *server)
{
    const struct board board = board_of(server->settings.state_dir, server->run);

    if (peers_first_with(server, server->node_first != 0) == server->rank)
        liveness_test_lock(&board);
}

/* The first server of a node sends clients on to the others, and `start` waits for one node only. So the
 * first ones listen last. */
static bool all_listen(struct server *server)
{
    const bool is_first = server->local_index == 0;

    return all_succeed(server, is_first ? 0 : connections_listen(server, session_lose_connection)) &&
           all_succeed(server, is_first ? connections_listen(server, session_lose_connection) : 0);
}

/* Collective. It comes last, so that no rank takes a bridge for want of its own server. */
static bool open_bridges(struct server *server)
{
    return !bridge_is_wanted(server) ||
           (all_succeed(server, bridge_listen(server)) && all_succeed(server, bridge_announce(server)) &&
            all_succeed(server, bridge_spawn(server)));
}

static void make_parts(struct server *server, const struct server_terms *terms)
{
    server->dispatch = dispatch;
    calls_start(server);
    disks_start(server);
    orders_start(server, obey);
    workflow_host_start(server);
    placement_start(server);
    on_flush_start(server);
    rings_start(server);
    slots_start(server);
    descriptors_start(server, terms->descriptor_limit);
    extents_start(server, tiers_index_folder(server));
    eviction_start(server);
    shares_start(server);
    views_start(server);
    loans_start(server);
    copies_start(server);
    lender_start(server);
    overflow_start(server);
    compactors_start(server);
    allocator_start(server);
    homes_start(server);
    handles_start(server);
    sessions_start(server);
    keeping_start(server);
    stop_start(server, terms->stay);
}

bool server_start(struct server *server, const struct server_terms *terms, int error)
{
    server->place_lock = -1;
    gethostname(server->host, sizeof server->host);
    peers_start(server);
    if (server->count > MAX_SERVERS)
        error = explain(-E2BIG, "there can be %d servers at most.", MAX_SERVERS);
    if (!all_succeed(server, error) || !all_succeed(server, draw_run(server)))
        return false;
    if (server->local_index == 0)
        recover_without_others(&server->settings);
    if (!all_succeed(server, take_place(server)))
        return false;
    roles_start(server);
    members_start(server);
    if (all_succeed(server, tiers_create(server, terms->numa_mask)) &&
        all_succeed(server, put_roster(server))) {
        test_lock(server);
        make_parts(server, terms);
        if (all_succeed(server, deferral_start(server)) && all_listen(server) && open_bridges(server))
            return true;
    }
    const struct board board = board_of(server->settings.state_dir, server->run);
    if (server->rank == 0 && bridge_is_wanted(server))
        bridge_list_remove(server->settings.state_dir, server->settings.instance, server->run);
    if (server->rank == 0)
        board_remove(&board);
    return false;
}

static bool poll_peers(struct server *server)
{
    return peers_poll(server, sessions_have_applications(server) || calls_are_pending(server), calls_receive);
}

/* The loop sleeps rather than spins while it waits for clients. On a core that it shares with a polling rank,
 * a thread that sleeps gets to run far sooner. */
bool server_serve(struct server *server)
{
    placement_announce(server);
    growth_start(server);
    roll_start(server);
    /* The partner gets the catalog now, so that recovery can tell that nothing was lost with a server that
     * never had a file. */
    if (server->settings.copies > 1 || own_role(server)->is_storage)
        mirror_begin(server);
    for (tasks_run(); !stop_ending(server).is_over; tasks_run())
        loop_run(!poll_peers(server));
    const double deadline =
        seconds_now() + (stop_ending(server).is_broken_off ? BREAK_OFF_SECONDS : LAST_WORDS_SECONDS);
    while (!peers_have_sent_all(server) && seconds_now() < deadline)
        poll_peers(server);
    return !stop_ending(server).has_failed;
}

void server_clean_up(struct server *server)
{
    if (server->place_lock < 0)
        return;
    if (!server->stop || !stop_ending(server).keeps_logs)
        tiers_remove(server);
    place_give_up(server->folder, server->local_index, server->place_lock);
}
