/* The host of flush/coordinator.h: turns its steps into orders. */
#pragma once

#include "server/home/private.h"

/* One flush of a marked file. Needs the mutex, and gives it up whenever a member waits for the disk, so that
 * a disk that hangs keeps nobody from reading, writing or closing the file. */
int home_conduct_flush(struct home_file *file);
