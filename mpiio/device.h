/* Buffers in a GPU's memory. The processor cannot touch them, but an MPI that accepts them in its own I/O can
 * pack and unpack them. Thread-safe. */
#pragma once

#include "mpiio/pattern.h"

/* Looks whether the process has loaded a GPU's runtime. Until it has, no buffer is examined. */
void device_look(void);

/* Whether the cursor's next byte is out of the processor's reach. Keeps errno. */
bool device_holds(const struct cursor *memory);

/* As `pattern_gather` and `pattern_scatter`, for at most INT_MAX bytes. They return an error. */
int device_gather(struct cursor *memory, char *packed, uint64_t bytes);
int device_scatter(struct cursor *memory, const char *packed, uint64_t bytes);
