/* What the kernel tells of the process that holds an `flock` on this node. */
#pragma once

#include <stdbool.h>

/* Whether the holder of the file's exclusive lock has been killed, or has lost its main thread. False if
 * there is none, or if this process cannot see it. */
bool lock_holder_is_dying(const char *path);
