/* Grows the DRAM log. A worker prepares each chunk's memory before a writer gets it, since page faults would
 * cost the writer more than its copy. It does so for a writer that waits, and ahead of need only while the
 * machine has an idle core. */
#pragma once

#include "server/runtime/server.h"

/* Begins to prepare the first chunks. */
void growth_start(struct server *server);

/* Chunks that could still be prepared. */
uint64_t growth_left(const struct server *server);

/* Whether chunks are being prepared, or will be once a core is idle. */
bool growth_is_under_way(const struct server *server);

/* Whether the log should grow before flushed chunks are reused. As a rule it should not. It grows first up to
 * a size that the user has set and, after `growth_insist`, up to the size that it would reach while idle. */
bool growth_comes_first(const struct server *server);
void growth_insist(struct server *server);

/* Asks for more chunks, and waits until some have come or the machine has refused. */
void growth_await(struct server *server);
