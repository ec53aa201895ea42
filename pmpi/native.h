/* The MPI library's own I/O, which serves every file that is not cached. Thread-safe. */
#pragma once

#include "common/front.h"
#include "mpiio/interface.h"

/* Begins the definition of PMPI_File_NAME. */
#define SERVE(name, ...)                                                                                     \
    EXPORTED int PMPI_File_##name(__VA_ARGS__);                                                              \
    int PMPI_File_##name(__VA_ARGS__)

/* The library's own PMPI_File_NAME. NULL only for those that MPI 3.1 lacks. */
#define NATIVE(name)                                                                                         \
    ({                                                                                                       \
        static void *_Atomic slot;                                                                           \
        (__typeof__(&PMPI_File_##name))native_find(&slot, "PMPI_File_" #name);                               \
    })

void *native_find(void *_Atomic *slot, const char *name);

/* Passes an error code other than MPI_SUCCESS to the handle's error handler. Returns the code. */
int native_raise(MPI_File handle, int error_code);
