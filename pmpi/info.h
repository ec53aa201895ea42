/* The hints of a cached file, beyond those that mpiio/ reads. */
#pragma once

#include "pmpi/file.h"

/* A new object with the hints of ROMIO's hints file, and over them those of `given`, which may be
 * MPI_INFO_NULL. MPI_INFO_NULL if there are none. */
MPI_Info info_for_open(MPI_Info given);

/* Collective, and the ranks meet. Adds the hints of `given`, which may be MPI_INFO_NULL, and agrees on those
 * that say when the ranks meet. Returns whether `flag` is true on any rank. */
bool info_update(struct cached_handle *cached, MPI_Info given, bool flag);

/* Adds the file's hints to `report`. */
void info_report(const struct cached_handle *cached, MPI_Info report);
