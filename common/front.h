/* What the preloaded library calls in the front that it loads: romio-adio/ or pmpi/. A front also exports the
 * PMPI_File functions that it serves. It links no MPI, and finds that in the global scope. */
#pragma once

#define EXPORTED __attribute__((visibility("default")))

/* Once, after MPI_Init and before anything else, with a handle of the MPI library. */
EXPORTED void univistor_front_load(void *mpi_library);

/* On all ranks, at the end of MPI_Init. */
EXPORTED void univistor_front_begin(void);

/* The one call the other way. Gives the client that serves the process's POSIX calls, which connects now if
 * it has to. -ENOTSUP if those are not captured, or if `wire_version` shows that the caller is of another
 * release. */
struct client;
struct client_identity;
EXPORTED int univistor_share_client(unsigned wire_version, const struct client_identity *identity,
                                    double patience, struct client **client);
