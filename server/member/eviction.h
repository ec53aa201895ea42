/* Drops bytes that the disk has too: whole files, longest unused first. server/space/ decides when.
 * It also keeps the number of files within what UNIVISTOR_INDEX_MEMORY allows. */
#pragma once

#include "server/member/member.h"

void eviction_start(struct server *server);

/* Has `on_clean` called whenever there is something new to evict. Call this before the first member is
 * made. */
void eviction_listen(struct server *server, void (*on_clean)(void *arg), void *arg);

/* `eviction_enlist` makes the member the last to be evicted, which may cost another file its place.
 * `eviction_delist` takes it off the lists. */
void eviction_enlist(struct member *member);
void eviction_delist(struct member *member);

/* Both wait. `evict_oldest` takes a file with clean bytes in that tier, and returns whether it found one. */
void evict(struct member *member);
bool evict_oldest(struct server *server, enum tier tier, bool even_if_open);

/* Whether `evict_oldest` may find a file; and whether bytes are being evicted just now. */
bool eviction_has_candidates(const struct server *server, enum tier tier);
bool eviction_is_under_way(const struct server *server);
