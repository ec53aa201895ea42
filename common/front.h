/* What the preloaded library calls in the front that it loads: romio-adio/ or pmpi/. A front also exports the
 * PMPI_File functions that it serves. It links no MPI, and finds that in the global scope. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* Is called once, after MPI_Init and before anything else, with a handle of the MPI library. */
EXPORTED void univistor_front_load(void *mpi_library);

/* Is called on all ranks, at the end of MPI_Init. */
EXPORTED void univistor_front_begin(void);

/* The rest go the other way: a front calls them in the preloaded libraries. This one gives the client that
 * serves the process's POSIX calls, which connects now if it has to. -ENOTSUP if those are not captured, or
 * if `wire_version` shows that the caller is of another release. */
struct client;
struct client_identity;
EXPORTED int univistor_share_client(unsigned wire_version, const struct client_identity *identity,
                                    double patience, struct client **client);

/* libunivistor-defer.so offers these calls, where it is loaded. They use that same client. */
struct client_file;
struct open_request;
struct deferred_calls {
    bool (*has_path)(const char *path);

    /* Opens a draft. Or leaves `file` as it is, and makes ready for `client_open`, after which the pin is to
     * be given back. An error is the open's, and is not explained. */
    int (*open)(const struct open_request *request, struct client_file **file, uint64_t *pin);
};

/* NULL if the library does nothing in this process, or if the caller is of another release. */
EXPORTED const struct deferred_calls *univistor_deferred_calls(unsigned wire_version);
