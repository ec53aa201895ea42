/* The story of a job whose ranks all create small files in one deferred folder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* As `scenario_run`. It fails if a server has over twice the mean of the messages between servers. */
uint64_t creates_run(uint64_t seed, int servers, bool traces);
