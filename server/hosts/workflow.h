/* The workflow service's host: gives it the server's messages, timers and state folder. */
#pragma once

#include "server/runtime/request.h"
#include "workflow/terms.h"

#include <jansson.h>

void workflow_host_start(struct server *server);

/* Removes the state file. Blocks, and any thread may call it. */
void workflow_host_remove_state(const struct server *server);

/* Tells the service how a file that is under a lock fares in the cache. */
void workflow_host_notice(struct server *server, const char *path, enum notice notice);

/* The process is gone: frees its locks, and ends its requests. */
void workflow_host_forget(struct server *server, struct session *session, bool is_normal);

/* A new list of this server's locks, for the status. */
json_t *workflow_host_locks(const struct server *server);

HANDLER(workflow);
HANDLER(claim);
HANDLER(claim_wait);
HANDLER(claim_release);
HANDLER(name_changed);
HANDLER(gate_shut);
HANDLER(gate_wait);
HANDLER(gate_open);
