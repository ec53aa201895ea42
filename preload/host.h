/* The MPI library that the process has loaded, and the ROMIO part that goes with it. Needs no MPI header. */
#pragma once

#include <stdbool.h>

/* A handle of the MPI library, also if it was loaded privately, as Python does. NULL if there is none. */
void *host_find_mpi(void);

/* Loads the ROMIO part over `mpi`. If it cannot serve that MPI, returns NULL, and says why if the driver is
 * wanted. */
void *host_load_romio(void *mpi);

/* A definition of `name` that follows ours in the search order, but is not the MPI library's: a profiler's.
 */
void *host_profiler_symbol(void *mpi, const char *name);

/* Prints a warning on the job's first rank only. */
void host_warn(const char *what, const char *why);
