/* The list of cached files. Each file's name and state come from its home, and its bytes from its members. */
#pragma once

#include "server/runtime/request.h"

/* Returns a packet whose body has a `list_entry` for each file of the instance. Waits. */
struct packet *listing_make(struct server *server);

HANDLER(list);
HANDLER(entries);
