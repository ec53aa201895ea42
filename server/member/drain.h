/* Takes the records out of the writers' rings and into the members' indexes, in stamp order.
 * docs/consistency.md has the writer's side. */
#pragma once

#include "server/runtime/server.h"

/* Fences this node's writers at the present clock, and takes every write below it. Does not wait. */
void drain(struct server *server);
