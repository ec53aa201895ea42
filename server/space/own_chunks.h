/* Chunks that the server fills itself: those that it lends, and slabs. They are not sealed, so nothing frees
 * or compacts them. */
#pragma once

#include "protocol/wire.h"
#include "server/runtime/server.h"

/* Grows the tier, or evicts from it, for as long as `is_allowed` says. Waits, but never for a flush. */
bool own_chunk_take(struct server *server, enum tier tier,
                    bool (*is_allowed)(const struct server *, enum tier), struct chunk_reply *given);

void own_chunk_give_back(struct server *server, uint64_t address);
