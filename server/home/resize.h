/* Changes the size of a marked file, in the cache and on disk. */
#pragma once

#include "server/home/private.h"

/* Needs the mutex, and no flush running. With `grow_only`, a larger file stays as it is. Waits. */
int home_resize(struct home_file *file, uint64_t size, bool grow_only);
