/* What the scheduler asks of, and does to, live processes. Tests put a model in its place. */
#pragma once

#include "scheduler/cpus.h"

#include <stdint.h>

#define THREADS_ONE_PER_CPU SIZE_MAX

struct process_control {
    /* Gets the affinity of the main thread. Returns 0 or -errno. */
    int (*affinity)(int pid, struct cpus *cpus);
    /* Moves each thread whose affinity is `from`; any other was placed by the program itself. */
    void (*move)(int pid, const struct cpus *from, const struct cpus *to);
    size_t (*thread_count)(int pid);
    /* The threads that OpenMP will start: 1 without it, THREADS_ONE_PER_CPU if nothing limits them. */
    size_t (*openmp_threads)(int pid);
};

extern const struct process_control linux_processes;

/* From Linux 6.12 on, a thread with short time slices takes the core at once when it wakes, also from a rank
 * that polls. Its total time on the core stays the same. Earlier kernels ignore this. */
void ask_for_short_slices(void);

/* Whether the machine has more processors than other threads that want one, at this moment. */
bool has_idle_core(void);
