/* The scheduler's host. A node has one scheduler, at its first server, and the others report to it. */
#pragma once

#include "server/runtime/request.h"

#include <jansson.h>

void placement_start(struct server *server);

/* Tells the node's scheduler of this server. */
void placement_announce(struct server *server);

/* A rank has connected, or has gone. */
void placement_count_rank(struct server *server, int pid, const struct hello_message *identity, bool arrives);

/* This server has begun, or has ceased, to write large shares. */
void placement_count_flush(struct server *server, bool begins);

/* A new list of where the node's processes run, for the status. Only the node's first server lists any. */
json_t *placement_bindings(const struct server *server);

HANDLER(placement);
