/* The parts of the guard's calls that concern a captured descriptor. Each returns PASSED for any other, and
 * else what the call is to return. */
#pragma once

#include "preload/capture/service.h"

/* For the `stat` family, which takes a descriptor as an empty path. `ctime_ns` gets 0 if the disk's stands.
 */
long capture_status(int fd, const char *path, int flags, struct cached_file *state, int64_t *ctime_ns);

long capture_truncate(int fd, int64_t length);
