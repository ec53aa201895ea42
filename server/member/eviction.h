/* Drops bytes that the disk has too: whole files, longest unused first. server/space/ decides when. */
#pragma once

#include "server/member/member.h"

void eviction_start(struct server *server);

/* Makes the member the last to be evicted, if it has clean bytes; or takes it off the lists. */
void eviction_enlist(struct member *member);
void eviction_delist(struct member *member);

/* Both wait. The second takes a file with clean bytes in that tier, and returns whether it found one. */
void evict(struct member *member);
bool evict_oldest(struct server *server, enum tier tier, bool even_if_open);

/* Asks for a flush of the files that are being written here, so that their bytes become clean. */
void eviction_ask_for_flushes(struct server *server);
