/* Keeps one node's servers and ranks on the cores that the plan gives them, and plans again when a program
 * arrives or leaves and when a flush starts or ends.
 *
 * Placement is only an optimisation, so no event can fail: a process that cannot be moved stays where it is.
 * Not thread-safe: a scheduler belongs to one thread. */
#pragma once

#include "common/settings.h"
#include "scheduler/process.h"
#include "scheduler/topology.h"

#include <jansson.h>

struct scheduler;

struct scheduled_process {
    int pid;
    bool is_server;
    uint64_t job;       /* The same for all ranks of a program. Ignored for a server. */
    uint32_t node_rank; /* Among its program's ranks, or the servers, on this node. */
    uint32_t node_size;
};

/* `topology` is as for `topology_load`. Returns 0 or an explained -errno. */
int scheduler_create(enum scheduler_mode mode, const char *topology, const struct process_control *control,
                     struct scheduler **scheduler);

/* Gives every process the affinity that it came with. Takes NULL. */
void scheduler_destroy(struct scheduler *scheduler);

void scheduler_arrive(struct scheduler *scheduler, const struct scheduled_process *process);

/* If the process lives on, it gets back the affinity that it came with. An unknown pid is ignored. */
void scheduler_leave(struct scheduler *scheduler, int pid);

/* Whether a server of this node is flushing. */
void scheduler_set_flushing(struct scheduler *scheduler, bool flushing);

/* A new list with an object for each process: "pid", "role" ("server" or "rank"), "job", "node_rank", "cpus"
 * (as the kernel has them now, such as "0-3,8") and "placed_by" ("scheduler", "launcher" or "nobody"). */
json_t *scheduler_bindings(const struct scheduler *scheduler);
