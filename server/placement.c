/* The scheduler's host. A node has one scheduler, at its first server, and the others report to it. */
#include "server/server.h"

#include "scheduler/scheduler.h"

void placement_tell(struct server *server, enum placement_event event, const struct session *session)
{
    struct placement_message message = {.event = event,
                                        .pid = getpid(),
                                        .node_rank = (uint32_t)server->local_index,
                                        .node_size = (uint32_t)server->local_count};

    if (session)
        message = (struct placement_message){session->identity.job, event, session->pid,
                                             session->identity.node_rank, session->identity.node_size};
    peer_post(server, server->node_first, (struct peer_message){MESSAGE_placement, &message, NULL, 0});
}

int on_placement(struct request *request, const struct placement_message *message)
{
    struct server *server = request->server;
    struct scheduled_process process = {message->pid, message->event == SERVER_ARRIVES, message->job,
                                        message->node_rank, message->node_size};

    if (!server->scheduler)
        return 0;
    if (message->event == PROCESS_ARRIVES || message->event == SERVER_ARRIVES) {
        scheduler_arrive(server->scheduler, &process);
    } else if (message->event == PROCESS_LEAVES) {
        scheduler_leave(server->scheduler, message->pid);
    } else {
        server->flushing_servers += message->event == FLUSH_BEGINS ? 1 : -1;
        scheduler_set_flushing(server->scheduler, server->flushing_servers > 0);
    }
    return 0;
}

void placement_start(struct server *server)
{
    ask_for_short_slices();
    if (server->local_index == 0) {
        int error = scheduler_create(server->settings.scheduler, NULL, &linux_processes, &server->scheduler);
        if (error)
            log_warning("%s\n           No process is placed on %s.", explanation(error), server->host);
    }
    placement_tell(server, SERVER_ARRIVES, NULL);
}
