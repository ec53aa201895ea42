#include "pmpi/native.h"

#include "mpiio/errors.h"
#include "mpiio/process.h"

#include <dlfcn.h>

static void *library;

void univistor_front_load(void *mpi_library)
{
    library = mpi_library;
}

void univistor_front_begin(void)
{
    process_begin();
}

/* The class itself serves as the code, because a code that is added to a predefined class does not keep that
 * class in every MPI. */
int front_error_code(int class, const char *explanation)
{
    (void)explanation;
    return class;
}

void *native_find(void *_Atomic *slot, const char *name)
{
    if (!*slot)
        *slot = dlsym(library, name);
    return *slot;
}

/* MPICH's C++ bindings throw by themselves when they get the code, and calling their handler is fatal. */
static bool handler_throws(MPI_File handle)
{
#ifdef MPIR_ERRORS_THROW_EXCEPTIONS
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;

    NATIVE(get_errhandler)(handle, &handler);
    if (handler == MPIR_ERRORS_THROW_EXCEPTIONS)
        return true;
    PMPI_Errhandler_free(&handler);
#endif
    (void)handle;
    return false;
}

int native_raise(MPI_File handle, int error_code)
{
    if (error_code != MPI_SUCCESS && !handler_throws(handle))
        NATIVE(call_errhandler)(handle, error_code);
    return error_code;
}
