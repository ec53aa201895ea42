/* Changes the size of a marked file. */
#pragma once

#include "server/home/private.h"

enum resizing {
    RESIZE_GROW,    /* A larger file stays as it is. */
    RESIZE_CACHED,  /* The disk may follow at the next flush. */
    RESIZE_AT_ONCE, /* The caller has a descriptor, and so sees the disk. */
};

/* Needs the mutex, and gives it up meanwhile. -ERR_DROPPED if the file has no mark by then. */
int home_resize(struct home_file *file, uint64_t size, enum resizing how);
