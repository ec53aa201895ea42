#include "scheduler/topology.h"

#include "common/log.h"

#include <errno.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int allocate(struct topology *topology, size_t capacity)
{
    *topology = (struct topology){
        .core_number = calloc(capacity + 1, sizeof *topology->core_number),
        .core_numa = calloc(capacity + 1, sizeof *topology->core_numa),
        .core_cpus = calloc(capacity + 1, sizeof *topology->core_cpus),
    };
    if (topology->core_number && topology->core_numa && topology->core_cpus)
        return 0;
    topology_free(topology);
    return -ENOMEM;
}

static void append(struct topology *topology, uint32_t number, uint32_t numa, const struct cpus *cpus)
{
    size_t core = topology->core_count++;
    topology->core_number[core] = number;
    topology->core_numa[core] = numa;
    topology->core_cpus[core] = *cpus;
}

/* A core with several kinds of memory counts for the first, which is its DRAM. */
static hwloc_obj_t dram_of(hwloc_topology_t machine, hwloc_obj_t core)
{
    return hwloc_get_next_obj_covering_cpuset_by_type(machine, core->cpuset, HWLOC_OBJ_NUMANODE, NULL);
}

static int list_cores(hwloc_topology_t machine, struct topology *topology)
{
    /* Where hwloc knows of no cores, each hardware thread counts as one. */
    int depth = hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE);
    int error = allocate(topology, hwloc_get_nbobjs_by_depth(machine, depth));
    for (hwloc_obj_t core = NULL; !error && (core = hwloc_get_next_obj_by_depth(machine, depth, core));) {
        if (hwloc_bitmap_last(core->cpuset) >= CPUS_LIMIT) {
            topology_free(topology);
            return explain(-EINVAL, "the topology has more than %d hardware threads", CPUS_LIMIT);
        }
        struct cpus cpus;
        hwloc_bitmap_to_ulongs(core->cpuset, CPUS_WORDS, cpus.words);
        if (cpus_count(&cpus) == 0)
            continue;
        hwloc_obj_t dram = dram_of(machine, core);
        append(topology, core->logical_index, dram ? dram->logical_index : 0, &cpus);
        if (dram && dram->os_index < 64)
            topology->dram_nodes |= 1ULL << dram->os_index;
    }
    return error;
}

static int describe(hwloc_topology_t machine, const char *description)
{
    if (!description) {
        /* The x86 back end would move the calling thread over every core. */
        hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
        return 0;
    }
    if (access(description, F_OK) == 0)
        return hwloc_topology_set_xml(machine, description);
    return hwloc_topology_set_synthetic(machine, description);
}

int topology_load(const char *description, struct topology *topology)
{
    hwloc_topology_t machine;
    if (hwloc_topology_init(&machine) != 0)
        return -ENOMEM;
    int error;
    if (describe(machine, description) == 0 && hwloc_topology_load(machine) == 0)
        error = list_cores(machine, topology);
    else if (description)
        error = explain(-EINVAL,
                        "the topology '%s' is neither an XML file from lstopo nor a synthetic one such as "
                        "'numa:2 core:8 pu:2'",
                        description);
    else
        error = explain(-EIO, "hwloc cannot read this machine's topology: %s", strerror(errno));
    hwloc_topology_destroy(machine);
    return error;
}

int topology_restrict(const struct topology *whole, const struct cpus *allowed, struct topology *part)
{
    int error = allocate(part, whole->core_count);
    for (size_t core = 0; !error && core < whole->core_count; core++) {
        struct cpus cpus = whole->core_cpus[core];
        cpus_keep(&cpus, allowed);
        if (cpus_count(&cpus) > 0)
            append(part, whole->core_number[core], whole->core_numa[core], &cpus);
    }
    return error;
}

void topology_free(struct topology *topology)
{
    free(topology->core_number);
    free(topology->core_numa);
    free(topology->core_cpus);
    *topology = (struct topology){0};
}
