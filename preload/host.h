/* The MPI library that the process has loaded, and the front that serves it. Needs no MPI header. */
#pragma once

#include <stdbool.h>

/* The largest MPI_MAX_LIBRARY_VERSION_STRING of any MPI. */
enum { HOST_VERSION_MAX = 8192 };

struct host {
    void *mpi; /* Handles from `dlopen`. */
    void *front;
    bool is_adio;
    char version[HOST_VERSION_MAX];
    char refusal[1024]; /* Why there is no front. */
};

/* A handle of the MPI library, also if it was loaded privately, as Python does. NULL if there is none. */
void *host_find_mpi(void);

/* Fills in `host` for that library, and loads its front, but does not start it. MPI need not be initialized.
 */
void host_load_front(struct host *host, void *mpi);

/* A definition of `name` that follows ours in the search order, but is not the MPI library's: a profiler's.
 */
void *host_profiler_symbol(void *mpi, const char *name);

/* Prints a warning on the job's first rank only. */
void host_warn(const char *what, const char *why);
