/* Promise 7 in the simulated world: a program writes checkpoints through a capped flush and retires the old
 * ones, a node is lost, and recovery must leave a whole checkpoint of the promised age. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* As `scenario_run`. */
uint64_t checkpoints_run(uint64_t seed, int servers, bool traces);
