/* Makes room in a full tier by moving dirty bytes to a storage server. They stay this server's bytes, and
 * only their addresses change, so readers and the flush find them as before. */
#pragma once

#include "server/runtime/server.h"

void overflow_start(struct server *server);

/* The bytes that have been moved. */
uint64_t overflow_total(const struct server *server);

/* Empties a few chunks of the tier. Returns whether any chunk has been freed meanwhile. Waits. */
bool overflow_make_room(struct server *server, enum tier tier);
