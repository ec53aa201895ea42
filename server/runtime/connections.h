/* The Unix socket, and the connections of this node's processes. Each request that arrives becomes a task. A
 * connection that sends nonsense is closed, and no other. */
#pragma once

#include "server/runtime/request.h"

/* `hung_up` is called, outside any task, when a connection that has a session closes. */
int connections_listen(struct server *server, void (*hung_up)(struct session *session));

/* Gives the connection to the session. Returns false if the connection has closed, or has a session
 * already. */
bool connection_adopt(struct connection *connection, struct session *session);
int connection_pid(const struct connection *connection);
