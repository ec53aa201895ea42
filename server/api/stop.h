/* Flushing everything, and stopping. Server 0 conducts a stop, in phases that each go to all servers. */
#pragma once

#include "server/runtime/request.h"

struct ending {
    bool is_over; /* The other fields are valid only once this is set. */
    bool keeps_logs;
    bool has_failed;
    bool is_broken_off; /* Some servers are silent, so MPI cannot be left in order. */
};

/* Unless they `stay`, the servers stop when the last application has gone. */
void stop_start(struct server *server, bool stay);

/* Has the servers flush all and stop, as at a signal. Does not wait. */
void stop_soon(struct server *server);

/* Ends this server at once, without a flush. */
void stop_break_off(struct server *server);

struct ending stop_ending(const struct server *server);

HANDLER(flush_all);
HANDLER(stop);
HANDLER(presence);
HANDLER(freeze);
HANDLER(dismiss);
