/* Whole servers in the simulated world. This file implements what server/runtime/ leaves to libuv, to threads
 * and to MPI, and stands in for the launcher. */
#pragma once

#include "server/run.h"
#include "tests/world/world.h"

/* Starts `count` servers, `per_node` on each node, and returns when they take requests. If one is killed, the
 * others are too, a while later. */
void servers_start(const struct settings *settings, const struct server_terms *terms, int count,
                   int per_node);

struct process *server_process(int rank);
const struct server *server_of(int rank);

/* From now on the launcher does not notice a death. */
void servers_die_silently(void);

/* Whether any has been killed; and whether all have ended. */
bool servers_are_dying(void);
bool servers_have_ended(void);

/* Whether all have ended by themselves, and said that every file arrived. */
bool servers_ended_well(void);
