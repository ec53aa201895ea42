/* PnetCDF reads a file's first bytes with POSIX before it opens it with MPI-IO. Waiting for the flush there
 * would undo the cache for every PnetCDF reader, so that one open is served from the cache. */
#pragma once

#include "preload/guard/visit.h"

/* The needless third argument of that open. It spares other opens of missing files the search for a caller.
 */
#define SNIFF_PERMISSIONS 0400

#define SNIFFER "ncmpi_inq_file_format"
#define CLOBBERER "ncmpi_create"

/* `caller` is the return address of the interposed call. */
bool is_called_by(const char *function, const void *caller);

/* Whether workflow mode makes the sniff of a file without a mark wait for its producer. */
bool sniff_awaits(const char *path, bool exists);

/* A descriptor that holds the file's first bytes, or -errno. -ENOTSUP if they would not be enough. */
int sniff_open(struct visit *visit, const char *path);
