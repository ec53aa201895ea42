/* What a close or a sync waits for with two copies. */
#pragma once

#include "server/home/private.h"

/* Whether the members send its writes to their partners. With flush=sync they reach the disk instead. */
bool home_is_copied(const struct home_file *file);

/* Waits until all that was written so far is on two nodes. If it cannot be, and the caller `insists`, waits
 * until it is on disk, and has the reply to `request` say why. Needs the mutex, and gives it up meanwhile. */
int home_secure(struct home_file *file, bool insists, struct request *request);
