/* NFS does not delete a file that this node holds by that name, but renames it to ".nfsXXXX". That would keep
 * its folder from being removed, and leave a moment in which a rename over it has no target. So before a
 * marked file loses its name, the node's servers move their descriptors to a hidden one. */
#pragma once

#include "server/runtime/request.h"

/* Waits. */
void step_aside(struct server *server, uint64_t file, const char *hidden);

HANDLER(step_aside);
