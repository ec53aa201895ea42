/* One seed's story: up to 64 servers; a few users; disks that stall and fail; and an end,
 * which is a stop, a kill at any step, or the loss of a node. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Can be called once in a process, which it ends if a promise is broken. Returns the digest of the run. */
uint64_t scenario_run(uint64_t seed, int servers, bool traces);

/* The same with two copies, storage nodes or both. A node is lost in most, and often without a word. */
uint64_t scenario_run_with_partners(uint64_t seed, int servers, bool traces);
