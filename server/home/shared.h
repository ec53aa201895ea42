/* What all who have a file open have in common: its size, its sync points, the shared pointer and atomic
 * mode's lock. */
#pragma once

#include "server/runtime/request.h"

HANDLER(size);
HANDLER(resize);
HANDLER(sync);
HANDLER(pointer);
HANDLER(lock);
HANDLER(unlock);
