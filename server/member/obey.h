/* Carries out the orders of protocol/orders.def. */
#pragma once

#include "protocol/orders.h"
#include "server/runtime/server.h"

/* The `order_handler` of server/runtime/orders.h. */
struct report obey(struct server *server, const struct order_header *header);
