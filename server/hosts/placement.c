#include "server/hosts/placement.h"

#include "common/fatal.h"
#include "common/json_text.h"
#include "scheduler/scheduler.h"
#include "server/runtime/calls.h"

enum placement_event { RANK_ARRIVES, SERVER_ARRIVES, RANK_LEAVES, FLUSH_BEGINS, FLUSH_IS_OVER };

/* Only a server that has a scheduler has this. */
struct placement {
    struct scheduler *scheduler;
    unsigned flushing_servers;
};

static void tell_scheduler(struct server *server, struct placement_message message)
{
    peer_post(server, server->node_first, (struct peer_message){MESSAGE_placement, &message, NULL, 0});
}

void placement_count_rank(struct server *server, int pid, const struct hello_message *identity, bool arrives)
{
    tell_scheduler(server, (struct placement_message){identity->job, arrives ? RANK_ARRIVES : RANK_LEAVES,
                                                      pid, identity->node_rank, identity->node_size});
}

void placement_count_flush(struct server *server, bool begins)
{
    tell_scheduler(server, (struct placement_message){.event = begins ? FLUSH_BEGINS : FLUSH_IS_OVER});
}

int on_placement(struct request *request, const struct placement_message *message)
{
    struct placement *placement = request->server->placement;
    struct scheduled_process process = {message->pid, message->event == SERVER_ARRIVES, message->job,
                                        message->node_rank, message->node_size};

    if (!placement)
        return 0;
    if (message->event == RANK_ARRIVES || message->event == SERVER_ARRIVES) {
        scheduler_arrive(placement->scheduler, &process);
    } else if (message->event == RANK_LEAVES) {
        scheduler_leave(placement->scheduler, message->pid);
    } else {
        placement->flushing_servers += message->event == FLUSH_BEGINS ? 1 : -1;
        scheduler_set_flushing(placement->scheduler, placement->flushing_servers > 0);
    }
    return 0;
}

void placement_start(struct server *server)
{
    ask_for_short_slices();
    if (server->local_index == 0) {
        struct placement placement = {0};
        int error =
            scheduler_create(server->settings.scheduler, NULL, &linux_processes, &placement.scheduler);

        if (error)
            log_warning("%s\n           No process is placed on %s.", explanation(error), server->host);
        else
            server->placement = must_copy(&placement, sizeof placement);
    }
}

void placement_announce(struct server *server)
{
    tell_scheduler(server,
                   (struct placement_message){0, SERVER_ARRIVES, getpid(), (uint32_t)server->local_index,
                                              (uint32_t)server->local_count});
}

json_t *placement_bindings(const struct server *server)
{
    json_t *bindings = server->placement ? scheduler_bindings(server->placement->scheduler) : json_array();
    json_t *binding;
    size_t i;

    json_array_foreach (bindings, i, binding)
        json_object_set_new(binding, "host", json_text(server->host));
    return bindings;
}
