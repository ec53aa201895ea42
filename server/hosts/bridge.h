/* Starts this node's bridge (bridge/main.c), if UNIVISTOR_BRIDGE names an interface. Only a node's first
 * server has one. The calls come in this order, before the server takes requests. Errors are explained. */
#pragma once

#include "common/bridge_list.h"
#include "server/runtime/server.h"

bool bridge_is_wanted(const struct server *server);

int bridge_listen(struct server *server);

/* Collective. Server 0 draws the secret, and posts it with all addresses. */
int bridge_announce(struct server *server);

/* Starts the bridge's process. If that dies it is started again, a few times. */
int bridge_spawn(struct server *server);

/* NULL if this server has none. */
const union bridge_address *bridge_address(const struct server *server);
