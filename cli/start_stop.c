#include "cli/command.h"
#include "cli/connection.h"
#include "cli/servers.h"

#include <stdlib.h>

static int run_start(struct invocation *invocation)
{
    struct servers servers;
    int error = servers_start(&invocation->settings, true, &servers);

    if (error)
        return fail(error);
    if (servers.started)
        supervisor_release(&servers.supervisor);
    else
        log_warning("instance '%s' is running already, and keeps its settings.",
                    invocation->settings.instance);
    client_disconnect(servers.client);
    return EXIT_SUCCESS;
}

static int run_stop(struct invocation *invocation)
{
    bool discard = flag_given(invocation, "discard");
    bool leave = flag_given(invocation, "leave");
    struct client *client;

    if (discard && leave)
        return usage_error(invocation, "give --discard or --leave, not both.");

    int error = connect_to_instance(&invocation->settings, &client);

    if (error)
        return fail(error);
    error = servers_stop(&invocation->settings, client, discard, leave);

    int status = error ? fail(error) : EXIT_SUCCESS;

    client_disconnect(client);
    return status;
}

const struct command start_command = {
    .name = "start",
    .summary = "Start the servers in the background",
    .details =
        "First recovers what this user's dead instances left. Puts one server on each node of the job, "
        "and returns when all are ready. They print to a file under logs/ in the state folder.",
    .run = run_start,
};

const struct command stop_command = {
    .name = "stop",
    .summary = "Flush everything, and stop the servers",
    .details = "If a file cannot be flushed, it says why and fails, and the servers go on, so that you can "
               "mend the cause and stop them again.",
    .flags = {{"discard", NULL, "Drop what is not yet on disk", 0},
              {"leave", NULL, "Stop even if a flush fails, and keep the data for `univistor recover`", 0}},
    .run = run_stop,
};
