/* Keeps the copies of other servers' catalogs, in the run folder. A copy that misses an entry is removed,
 * since it could call a file whole that is not. server/member/mirror.h is the other side. */
#pragma once

#include "server/runtime/request.h"

/* Removes all copies. Call this after the server has ceased to take requests. */
void catalog_copies_remove(struct server *server);

HANDLER(copy_catalog);
HANDLER(copy_entry);
HANDLER(copy_check);
