/* A node's cores as plain arrays, from hwloc. */
#pragma once

#include "scheduler/cpus.h"

#include <stddef.h>
#include <stdint.h>

/* The same index into each array is one core. */
struct topology {
    size_t core_count;
    uint32_t *core_number; /* hwloc's logical index. */
    uint32_t *core_numa;   /* hwloc's logical index of the core's NUMA node. */
    struct cpus *core_cpus;
    uint64_t dram_nodes; /* From `topology_load`: a bit for the DRAM of each core, by the kernel's number. */
};

/* `description` is an hwloc synthetic topology or the path of an XML one. NULL is this machine, as far as the
 * job's cpuset allows. -EINVAL, explained, for a bad description. */
int topology_load(const char *description, struct topology *topology);

/* The part of `whole` that lies in `allowed`. Returns 0 or -ENOMEM. */
int topology_restrict(const struct topology *whole, const struct cpus *allowed, struct topology *part);

void topology_free(struct topology *topology);
