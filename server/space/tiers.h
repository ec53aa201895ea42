/* The logs of all tiers: their sizes, their files, and their end. */
#pragma once

#include "server/runtime/server.h"

/* Collective, and before the server takes requests. Sizes the tiers, and makes the control segment, the
 * catalog and the logs. */
int tiers_create(struct server *server, uint64_t numa_mask);

/* The folder for LevelDB; NULL if there is no place for one. */
const char *tiers_index_folder(const struct server *server);

/* The last log is made when it is first needed. Waits. */
int tiers_make_last_log(struct server *server);

/* Takes a tier out of use, and says so once. */
void tier_give_up(struct server *server, enum tier tier, int error);

/* Removes whatever `tiers_create` made. Call this after the server has ceased to take requests. */
void tiers_remove(struct server *server);
