/* Tells Lustre from other file systems. Needs libc only, since the client links it. */
#pragma once

#include <stdbool.h>

/* Whether the file or folder `fd` is on Lustre. If so, a new file is made with mknod and held read-only
 * until `layout_choose`, since a plain open for writing fixes the default layout. */
bool layout_is_settable(int fd);
