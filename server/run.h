/* A server's life, from its first word with the others to the removal of its logs. */
#pragma once

#include "server/runtime/server.h"

/* What the process around a server decides. */
struct server_terms {
    bool stay;               /* It runs until it is told to stop, even when the last application has gone. */
    uint64_t numa_mask;      /* The NUMA nodes that hold the pool; at least one. */
    size_t descriptor_limit; /* How many descriptors it may hold for unflushed files. */
};

/* Collective. `server` is zeroed but for its settings, and `error` is the explained result of loading those.
 * Returns when all servers are ready for clients, or else false on all. */
bool server_start(struct server *server, const struct server_terms *terms, int error);

/* Takes requests until the servers have stopped. Returns whether every file arrived where it belongs. */
bool server_serve(struct server *server);

/* Call this last, even if the start has failed. It removes what the server made, but not logs that recovery
 * needs. */
void server_clean_up(struct server *server);
