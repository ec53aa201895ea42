/* The simulated Unix sockets between a node's processes and its servers. */
#pragma once

#include <stdbool.h>

/* Whether a read or an accept would not block. Has the calling thread woken when that next changes. */
bool socket_is_readable(int fd);
