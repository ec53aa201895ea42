#include "server/api/stop.h"

#include "common/abandoned.h"
#include "common/fatal.h"
#include "recovery/board.h"
#include "recovery/kept_files.h"
#include "server/api/handles.h"
#include "server/deferred/deferral.h"
#include "server/hosts/bridge.h"
#include "server/hosts/workflow.h"
#include "server/member/pages.h"
#include "server/runtime/calls.h"
#include "server/runtime/complaints.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"
#include "store/control.h"

struct stop {
    struct ending ending;

    /* Only server 0 uses the fields below. */
    bool stays;
    int servers_in_use;
    struct mutex mutex;
    bool has_discarded;
};

void stop_start(struct server *server, bool stay)
{
    server->stop = NEW(struct stop);
    server->stop->stays = stay;
}

struct ending stop_ending(const struct server *server)
{
    return server->stop->ending;
}

void stop_soon(struct server *server)
{
    peer_post(server, 0, TO_PEER(stop, .leave = true));
}

void stop_break_off(struct server *server)
{
    if (!server->stop->ending.is_over)
        server->stop->ending = (struct ending){true, true, true, true};
}

static int run_phase(struct server *server, struct peer_message phase)
{
    return replies_result(server, peer_call_all(server, phase));
}

static int flush_everything(struct server *server, enum flush_scope scope)
{
    struct complaints complaints = {0};

    complain(&complaints, deferral_flush(server, scope));
    complain(&complaints, run_phase(server, TO_PEER(flush_homes, scope)));
    return complaints_result(&complaints);
}

/* Scratch files go before the folders that were made for them. */
static int empty_everything(struct server *server, bool discards)
{
    struct complaints complaints = {0};

    complain(&complaints, discards ? deferral_discard(server) : deferral_flush(server, SCOPE_ALL_QUIET));
    complain(&complaints, run_phase(server, TO_PEER(empty_homes, discards)));
    if (!complaints.error)
        deferral_remove_scratch(server);
    return complaints_result(&complaints);
}

int on_flush_all(struct request *request, const struct flush_all_message *message)
{
    return flush_everything(request->server, message->start ? SCOPE_ALL : SCOPE_DUE);
}

int on_freeze(struct request *request, const struct freeze_message *message)
{
    struct server *server = request->server;

    (void)message;
    server->is_stopping = true;
    atomic_store(&server->control->closed, true);
    handles_end_all(server);
    return 0;
}

int on_dismiss(struct request *request, const struct dismiss_message *message)
{
    pages_stop(request->server);
    request->server->stop->ending = (struct ending){true, message->keep_logs, message->failed, false};
    return 0;
}

/* The board goes before any log does. Otherwise recovery would take the missing logs for lost ones.
 * Returns whether the logs have to stay. */
static int clear_state_folder(void *arg)
{
    const struct server *server = arg;
    const struct board board = board_of(server->settings.state_dir, server->run);

    workflow_host_remove_state(server);
    if (bridge_is_wanted(server))
        bridge_list_remove(server->settings.state_dir, server->settings.instance, server->run);
    if (server->stop->ending.keeps_logs)
        return true;
    if (server->stop->has_discarded)
        abandoned_note(server->settings.state_dir, server->run);
    kept_resolve(server->settings.state_dir, server->run,
                 server->stop->has_discarded ? SUCCESSORS_LOST : SUCCESSORS_ARRIVED);
    return !board_remove(&board);
}

static void dismiss(void *arg)
{
    struct server *server = arg;
    struct ending ending = server->stop->ending;

    ending.keeps_logs = disk_run(server, LANE_STATE_FOLDER, clear_state_folder, server);
    for (int rank = 0; rank < server->count; rank++)
        peer_post(server, rank, TO_PEER(dismiss, ending.keeps_logs, ending.has_failed));
}

static int conduct(struct server *server, const struct stop_message *how)
{
    struct stop *stop = server->stop;
    struct held_error held;
    int error = how->discard ? 0 : flush_everything(server, SCOPE_ALL_QUIET);

    if (error && !how->leave)
        return error;
    if (!how->discard) /* The programs may use the instance, so they end before the freeze. */
        run_phase(server, TO_PEER(await_programs, false));
    if (how->only_if_idle && stop->servers_in_use > 0)
        return 0;
    run_phase(server, TO_PEER(freeze, 0));
    error_hold(&held, empty_everything(server, how->discard));
    run_phase(server, TO_PEER(end_rounds, !held.error && !how->discard));
    run_phase(server, TO_PEER(end_keeping, 0));
    error = held.error ? error_restore(&held) : 0;
    stop->ending.keeps_logs = error != 0;
    stop->has_discarded = how->discard;
    if (!error && !how->discard)
        error_hold(&held, run_phase(server, TO_PEER(await_programs, true)));
    if (!error)
        error = run_phase(server, TO_PEER(diversions, 0)) ?: deferral_diversions(server);
    if (!error && held.error)
        error = error_restore(&held);
    stop->ending.has_failed = error != 0;
    /* A task of its own, so that this request's reply is on its way first. */
    task_start(dismiss, server);
    return error;
}

int on_stop(struct request *request, const struct stop_message *message)
{
    struct server *server = request->server;
    struct stop *stop = server->stop;

    if (server->rank != 0)
        return request_forward(request, 0);
    mutex_lock(&stop->mutex);
    int error = server->is_stopping ? (stop->ending.has_failed ? -EIO : 0) : conduct(server, message);
    mutex_unlock(&stop->mutex);
    if (error && request->packet->header.tag == 0) {
        log_warning("%s", explanation(error));
        if (stop->ending.keeps_logs)
            log_warning("the servers stop now. `univistor recover` flushes what they held.");
    }
    return error;
}

int on_presence(struct request *request, const struct presence_message *message)
{
    struct stop *stop = request->server->stop;

    stop->servers_in_use += message->present ? 1 : -1;
    if (stop->servers_in_use == 0 && !stop->stays)
        peer_post(request->server, 0, TO_PEER(stop, .leave = true, .only_if_idle = true));
    return 0;
}
