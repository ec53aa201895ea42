/* Where the index puts the extents that exceed its memory: a LevelDB, which only workers touch. A put returns
 * at once, and is written behind. A get of a page that has been written makes its task wait. */
#pragma once

#include "metadata/extent_pager.h"
#include "server/runtime/server.h"

/* The database is made in `folder` when it is first needed. Without a folder there is no store. */
const struct page_store *pages_start(struct server *server, const char *folder);

/* While waiting is forbidden, a get that would have to wait fails with -ERR_WOULD_WAIT. */
void pages_forbid_waiting(struct server *server, bool forbidden);

/* Waits until nothing is being written, and takes no more pages: the folder is about to be removed. */
void pages_stop(struct server *server);
