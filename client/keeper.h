/* Keeps what a client holds between calls. A client that serves POSIX calls needs its descriptors out of the
 * program's way. It is also used by two libraries, which do not have the same `malloc`. */
#pragma once

#include <stddef.h>

struct keeper {
    void *(*allocate)(size_t count, size_t size); /* Zeroed. */
    void (*free)(void *memory);
    int (*hide)(int fd); /* Returns the descriptor that takes its place. Passes an error through. */
    int (*close)(int fd);
};
