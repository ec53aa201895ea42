/* Outside MPICH's tree, ROMIO lacks the MPIR_ functions that libmpich hides. This folder writes them over
 * the public API, and takes over the MPI_File functions that MPICH keeps outside ROMIO. */
#pragma once

#include "common/front.h"

#include <adio.h>
#include <mpir_ext.h>

/* The installed MPICH's own function of that name, or NULL. */
void *glue_original(const char *name);
