/* Waits for the disk that last only as long as its flush gets on. None of these may have a file's mutex. */
#pragma once

#include "server/home/private.h"

/* Waits while the file system's lag is above `max_lag`. Fails if a flush there fails or stalls. */
int home_await_lag(const struct home_file *file, double max_lag);

HANDLER(await_file);
HANDLER(needs_space);
