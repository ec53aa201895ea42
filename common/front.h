/* What the preloaded library calls in the front that it loads: romio-adio/ or pmpi/. A front also exports the
 * PMPI_File functions that it serves. It links no MPI, and finds that in the global scope. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* Once, after MPI_Init and before anything else, with a handle of the MPI library. */
EXPORTED void univistor_front_load(void *mpi_library);

/* On all ranks, at the end of MPI_Init. */
EXPORTED void univistor_front_begin(void);

/* The calls the other way. The first gives the client that serves the process's POSIX calls, which connects
 * now if it has to. -ENOTSUP if those are not captured, or if `wire_version` shows that the caller is of
 * another release. */
struct client;
struct client_identity;
EXPORTED int univistor_share_client(unsigned wire_version, const struct client_identity *identity,
                                    double patience, struct client **client);

/* Of libunivistor-defer.so, where that is loaded. They use that same client. */
struct client_file;
struct open_request;
struct deferred_calls {
    bool (*has_path)(const char *path);

    /* Opens a draft. Or leaves `file` as it is, and makes ready for `client_open`, after which the pin is to
     * be given back. An error is the open's, and is not explained. */
    int (*open)(const struct open_request *request, struct client_file **file, uint64_t *pin);
};

/* NULL as for the first. */
EXPORTED const struct deferred_calls *univistor_deferred_calls(unsigned wire_version);
