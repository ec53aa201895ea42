/* Outside MPICH's tree, ROMIO lacks the MPIR_ functions that libmpich hides. This folder writes them over
 * the public API, and takes over the MPI_File functions that MPICH keeps outside ROMIO. */
#pragma once

#include <adio.h>
#include <mpir_ext.h>

#define EXPORTED __attribute__((visibility("default")))

/* The installed MPICH's own function of that name, or NULL. */
void *glue_original(const char *name);

/* The front library calls this once, before anything else, with the handle of the MPI library. */
EXPORTED void univistor_romio_load(void *mpi_library);

/* The front library calls this at the end of MPI_Init. */
EXPORTED void univistor_romio_init(void);
