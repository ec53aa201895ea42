/* From a core plan to the hardware threads that one process may run on. Pure. */
#pragma once

#include "scheduler/topology.h"

struct node_plan {
    const struct topology *topology;
    const uint32_t *cores; /* From `core_plan`. */
    size_t servers;
    size_t processes; /* Servers included. */
    bool flushing;
};

/* UNIVISTOR_SCHEDULER=on: the planned core. A rank with several threads gets its portion of its NUMA node. */
struct cpus binding_strict(const struct node_plan *placement, size_t process, size_t threads);

/* UNIVISTOR_SCHEDULER=auto: a rank's portion of its NUMA node, or else the whole node, but never one core nor
 * fewer hardware threads than it has threads. Ranks leave the servers' cores to a flush only if no two of
 * them then have to share a core, so give it the plan made without `flushing`. A server gets its whole NUMA
 * node. The empty set means "leave it alone". */
struct cpus binding_gentle(const struct node_plan *placement, size_t process, size_t threads);
