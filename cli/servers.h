/* Starting and stopping an instance's servers, for `start`, `stop` and `run`. */
#pragma once

#include "cli/supervisor.h"
#include "client/client.h"

struct servers {
    struct client *client;
    /* `servers_start` has started them. Otherwise they were running already, and there is no supervisor. */
    bool started;
    struct supervisor supervisor;
};

/* Recovers what dead instances left, starts the servers, and returns when they are ready. They print to this
 * process's standard error, or with `background` to a log in the state folder. */
int servers_start(const struct settings *settings, bool background, struct servers *servers);

/* Calls `client_stop`, and shows the progress. Returns when the servers have exited, unless they go on. */
int servers_stop(const struct settings *settings, struct client *client, bool discard, bool leave);
