/* What all who have a file open have in common: its size, its sync points, the shared pointer and atomic
 * mode's lock. */
#pragma once

#include "server/home/private.h"

/* Waits until no process is in an append. Needs the mutex, and gives it up meanwhile. */
void home_await_appends(struct home_file *file);

HANDLER(size);
HANDLER(resize);
HANDLER(sync);
HANDLER(pointer);
HANDLER(lock);
HANDLER(unlock);
