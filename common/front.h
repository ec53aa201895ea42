/* What the preloaded library calls in the front that it loads: romio-adio/ or pmpi/. A front also exports the
 * PMPI_File functions that it serves. It links no MPI, and finds that in the global scope. */
#pragma once

#define EXPORTED __attribute__((visibility("default")))

/* Once, after MPI_Init and before anything else, with a handle of the MPI library. */
EXPORTED void univistor_front_load(void *mpi_library);

/* On all ranks, at the end of MPI_Init. */
EXPORTED void univistor_front_begin(void);
