/* Grows the DRAM log. A worker prepares each chunk's memory before a writer gets it, since page faults would
 * cost the writer more than its copy. */
#pragma once

#include "server/runtime/server.h"

/* Begins to prepare the first chunks. */
void growth_start(struct server *server);

/* Chunks that could still be prepared. */
uint64_t growth_left(const struct server *server);

bool growth_is_under_way(const struct server *server);

/* Asks for more chunks, and waits until some have come or the machine has refused. */
void growth_await(struct server *server);
