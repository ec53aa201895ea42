/* Waits for the disk that last only as long as its flush gets on. None of these may have a file's mutex. */
#pragma once

#include "server/home/private.h"

/* Has all that was written to the file flushed in its turn, and waits. -ERR_STALLED if its file system
 * stalls, and -ERR_WOULD_WAIT after about `patience` seconds. */
int home_await_turn(struct home_file *file, double patience);

/* Waits while the file system's lag is above `max_lag`. Fails if a flush there fails or stalls. */
int home_await_lag(const struct home_file *file, double max_lag);

HANDLER(await_file);
HANDLER(needs_space);
