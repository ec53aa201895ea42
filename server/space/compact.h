/* Compaction: the live pieces of a mostly dead chunk are copied, with their stamps, so that it can be freed.
 * The copy's record is stored before the old chunk goes, so a crash finds one or both. Each tier is compacted
 * by itself, so that one that hangs holds no faster one up. */
#pragma once

#include "server/runtime/server.h"

void compactors_start(struct server *server);

/* The tier's chunks that are worth compacting. */
size_t compact_candidates(const struct server *server, enum tier tier);

/* Both compact those chunks, into the same tier or a slower one. `compact` waits, and returns whether any
 * chunk has been freed meanwhile. */
bool compact(struct server *server, enum tier tier);
void compact_later(struct server *server, enum tier tier);
