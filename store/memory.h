/* The DRAM log as memory: mapping it, preparing its pages, and copying at the machine's limit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Maps the log so that its chunks can be huge pages. Returns NULL with errno set, and for 0 bytes. */
char *memory_map(int fd, uint64_t bytes);

/* Reserves the chunk's memory, so that touching it cannot raise SIGBUS, on NUMA node `node` unless that is
 * negative. Tries for a huge page if `*huge`, and clears that if it got none. */
int memory_prepare(int fd, char *mapping, uint64_t chunk, int node, bool *huge);

/* Maps all of a chunk's small pages in one call, which is far cheaper than a fault for each. */
void memory_populate(char *chunk);

/* Whether the machine can spare `bytes` more without being pushed into reclaim. */
bool memory_can_spare(uint64_t bytes);

/* Copies past the CPU's caches where that is faster. Call `stream_fence` before publishing the bytes. */
void stream_copy(char *to, const char *from, size_t length);
void stream_fence(void);
