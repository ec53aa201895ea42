/* How much memory this process may use. */
#pragma once

#include <stdint.h>

/* The least of the machine's memory and the limits of this process's control groups, version 1 or 2. */
uint64_t memory_limit(void);

/* The control groups' part alone, UINT64_MAX if they set none. `membership` is a file like
 * /proc/self/cgroup, and `root` is where the groups are mounted. */
uint64_t cgroup_memory_limit(const char *membership, const char *root);
