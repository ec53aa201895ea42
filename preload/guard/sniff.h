/* PnetCDF and netCDF-4 read a file's signature with POSIX before they open it with MPI-IO. Waiting for the
 * flush there would undo the cache for all their readers, so those opens are served from the cache. */
#pragma once

#include "preload/guard/visit.h"

/* PnetCDF passes these permissions to an open that needs none. Only opens that pass them pay for a search of
 * the call stack when the file has no mark. */
#define SNIFF_PERMISSIONS 0400

#define CLOBBERER "ncmpi_create"

/* Whether that exported function is among the last callers of this thread. */
bool is_called_by(const char *function);

/* For a read-only open: a descriptor that holds the file's first bytes, or -errno. -ENOTSUP if the open is no
 * sniff, or they would not be enough. */
int sniff_open(struct visit *visit, const char *path, const struct subject *subject);
