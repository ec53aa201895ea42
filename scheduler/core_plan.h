/* Which core each process on a node gets: section II-C of the UniviStor paper. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct core_request {
    const uint32_t *core_numa; /* For each usable core, its NUMA node. The numbers may have gaps. */
    size_t core_count;
    uint32_t servers;
    const uint32_t *programs; /* For each program, oldest first, its ranks on this node. */
    size_t program_count;
    bool flushing; /* Only for `univistor plan cores`, to show the paper's Figure 4c. */
};

/* The servers and every program's ranks together. */
size_t core_request_processes(const struct core_request *request);

/* Gives each process an index into `core_numa`: the servers first, then each program's ranks in order.
 *
 * - The servers, and each program, are spread over the NUMA nodes in proportion to their cores, with
 *   remainders on the less loaded.
 * - No two processes share a core while another core is free.
 * - Ranks that find no free core use the servers' before they share with each other. During a flush they
 *   give those back, unless there are no others, and no other process moves.
 * - A rank that must share prefers a core of its own program.
 * - The servers' cores do not depend on the programs.
 *
 * Returns 0, -ENOMEM, or -EINVAL if there are no cores. */
int core_plan(const struct core_request *request, uint32_t *cores);
