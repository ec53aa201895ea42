/* Decides where a writer's next chunk comes from: what is free, what can be prepared, what can be evicted or
 * compacted, and then the next tier. A storage server comes after the node's own. When all tiers are full the
 * writer waits for a flush to make room. The last log is used only if no flush will. */
#pragma once

#include "protocol/wire.h"
#include "server/runtime/server.h"

void allocator_start(struct server *server);

/* Counts the processes that have a file open for writing. `change` is 1 or -1. */
void allocator_count_writer(struct server *server, int change);

/* Answers the `chunk` message of the process that has `ring`. Waits. */
int allocate_chunk(struct server *server, uint32_t ring, const struct chunk_message *asked,
                   struct chunk_reply *given);
