/* The DRAM log as memory: mapping it, preparing its pages, and copying at the machine's limit. */
#pragma once

#include "common/range.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Maps the log so that its chunks can be huge pages. Returns NULL with errno set, and for 0 bytes. */
char *memory_map(int fd, uint64_t bytes);

/* Has the chunk's memory come from that NUMA node, once it is prepared. */
void memory_prefer_node(char *chunk, int node);

/* Reserves the memory of these chunks, so that touching it cannot raise SIGBUS. Tries for huge pages if
 * `*huge`, and clears that unless all chunks got one. */
int memory_prepare(int fd, char *mapping, struct range chunks, bool *huge);

/* Maps all of a chunk's small pages in one call, which is far cheaper than a fault for each. */
void memory_populate(char *chunk);

/* Whether the machine can spare `bytes` more without being pushed into reclaim. */
bool memory_can_spare(uint64_t bytes);

/* Below this length, the fence after a streamed copy costs more than the streaming saves. */
#define SHORT_COPY_BYTES (8 * KIB)

/* Copies through the CPU's caches, and prefetches for a next copy that continues this one. It needs no fence.
 */
void short_copy(char *to, const char *from, size_t length);

/* Copies past the CPU's caches where that is faster. Call `stream_fence` before publishing the bytes. */
void stream_copy(char *to, const char *from, size_t length);
void stream_fence(void);
