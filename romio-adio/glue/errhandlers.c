/* Error handlers of files. MPICH's own functions would hand our files to its own ROMIO.
 *
 * The handles stay MPICH's, so that MPI_Errhandler_free works. We hold one reference to each until
 * MPI_Finalize, and note what it calls, which the public API does not tell. */
#include "romio-adio/glue/glue.h"

#include "mpiio/process.h"

#include <adio_extern.h>

/* The C++ bindings call their handlers through this; 1 is the kind of a file. */
typedef void cxx_proxy(int kind, MPI_File *file, int *error_code, MPI_File_errhandler_function *function);
enum { CXX_FILE_KIND = 1 };

struct handler {
    MPI_Errhandler handle;
    MPI_File_errhandler_function *function;
    cxx_proxy *proxy;
    struct handler *next;
};

static struct handler *handlers;

EXPORTED void MPII_Errhandler_set_cxx(MPI_Errhandler errhandler, cxx_proxy *proxy);
/* NOLINTBEGIN(readability-redundant-declaration): these add the visibility. */
EXPORTED __typeof__(PMPI_File_create_errhandler) PMPI_File_create_errhandler;
EXPORTED __typeof__(PMPI_File_set_errhandler) PMPI_File_set_errhandler;
EXPORTED __typeof__(PMPI_File_get_errhandler) PMPI_File_get_errhandler;
EXPORTED __typeof__(PMPI_File_call_errhandler) PMPI_File_call_errhandler;
/* NOLINTEND(readability-redundant-declaration) */

#define ORIGINAL(name) ((__typeof__(name) *)glue_original(#name))

static struct handler *find(MPI_Errhandler handle)
{
    struct handler *handler = handlers;

    while (handler && handler->handle != handle)
        handler = handler->next;
    return handler;
}

/* MPICH counts a reference for each handle that it gives out, and has no other way to add one. */
static void add_reference(MPI_Errhandler handle)
{
    ORIGINAL(PMPI_File_set_errhandler)(MPI_FILE_NULL, handle);
    ORIGINAL(PMPI_File_get_errhandler)(MPI_FILE_NULL, &handle);
    ORIGINAL(PMPI_File_set_errhandler)(MPI_FILE_NULL, MPI_ERRORS_RETURN);
}

static int forget_all(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    ADIOI_DFLT_ERR_HANDLER = MPI_ERRORS_RETURN;
    while (handlers) {
        struct handler *handler = handlers;
        handlers = handler->next;
        PMPI_Errhandler_free(&handler->handle);
        ADIOI_Free(handler);
    }
    return MPI_SUCCESS;
}

static void remember(struct handler contents)
{
    struct handler *handler = ADIOI_Malloc(sizeof *handler);

    MPIR_Ext_cs_enter();
    if (!handlers)
        at_finalize(LAST_COMMUNICATOR, forget_all, NULL);
    add_reference(contents.handle);
    *handler = contents;
    handler->next = handlers;
    handlers = handler;
    MPIR_Ext_cs_exit();
}

int PMPI_File_create_errhandler(MPI_File_errhandler_function *file_errhandler_fn, MPI_Errhandler *errhandler)
{
    int error_code = ORIGINAL(PMPI_File_create_errhandler)(file_errhandler_fn, errhandler);

    if (error_code == MPI_SUCCESS)
        remember((struct handler){.handle = *errhandler, .function = file_errhandler_fn});
    return error_code;
}

void MPII_Errhandler_set_cxx(MPI_Errhandler errhandler, cxx_proxy *proxy)
{
    MPIR_Ext_cs_enter();
    struct handler *handler = find(errhandler);
    if (handler)
        handler->proxy = proxy;
    MPIR_Ext_cs_exit();
    ORIGINAL(MPII_Errhandler_set_cxx)(errhandler, proxy);
}

static MPI_Errhandler *handler_slot(MPI_File file)
{
    if (file == MPI_FILE_NULL)
        return &ADIOI_DFLT_ERR_HANDLER;
    return file->cookie == ADIOI_FILE_COOKIE ? &file->err_handler : NULL;
}

static bool is_predefined(MPI_Errhandler handle)
{
    return handle == MPI_ERRORS_RETURN || handle == MPI_ERRORS_ARE_FATAL || handle == MPI_ERRORS_ABORT ||
           handle == MPIR_ERRORS_THROW_EXCEPTIONS;
}

static int refuse(MPI_File file, int class, const char *message)
{
    int error_code = MPIO_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, "MPI_File_errhandler", __LINE__,
                                          class, message, NULL);

    return MPIO_Err_return_file(file, error_code);
}

int PMPI_File_set_errhandler(MPI_File file, MPI_Errhandler errhandler)
{
    MPI_Errhandler *slot = handler_slot(file);
    int error_code = MPI_SUCCESS;

    MPIR_Ext_cs_enter();
    if (!slot)
        error_code = refuse(MPI_FILE_NULL, MPI_ERR_FILE, "**iobadfh");
    else if (!is_predefined(errhandler) && !find(errhandler))
        error_code = refuse(file, MPI_ERR_ARG, "**errhandnotfile");
    else
        *slot = errhandler;
    MPIR_Ext_cs_exit();
    return error_code;
}

int PMPI_File_get_errhandler(MPI_File file, MPI_Errhandler *errhandler)
{
    MPI_Errhandler *slot = handler_slot(file);

    if (!slot)
        return refuse(MPI_FILE_NULL, MPI_ERR_FILE, "**iobadfh");
    if (!errhandler)
        return refuse(file, MPI_ERR_ARG, "**arg");
    MPIR_Ext_cs_enter();
    *errhandler = *slot;
    if (!is_predefined(*errhandler))
        add_reference(*errhandler);
    MPIR_Ext_cs_exit();
    return MPI_SUCCESS;
}

static void dispatch(MPI_File *file, int *error_code, ...)
{
    MPIR_Ext_cs_enter();
    const struct handler *handler = find(*handler_slot(*file));
    MPIR_Ext_cs_exit();

    if (!handler) {
        char text[MPI_MAX_ERROR_STRING + 16] = "I/O error: ";
        MPIR_Err_get_string(*error_code, text + strlen(text), MPI_MAX_ERROR_STRING, NULL);
        MPIR_Abort(*file == MPI_FILE_NULL ? MPI_COMM_WORLD : (*file)->comm, MPI_SUCCESS, *error_code, text);
    } else if (handler->proxy) {
        MPIR_File_call_cxx_errhandler(file, error_code, handler->function);
    } else {
        handler->function(file, error_code);
    }
}

int MPIR_File_call_cxx_errhandler(MPI_File *file, int *error_code, MPI_File_errhandler_function *function)
{
    find(*handler_slot(*file))->proxy(CXX_FILE_KIND, file, error_code, function);
    /* The error is cleared, or the C++ bindings would also throw an exception for it. */
    *error_code = MPI_SUCCESS;
    return MPI_SUCCESS;
}

/* ROMIO asks only about handlers that do not just return. Its own way to abort crashes on MPI_FILE_NULL. */
void MPIR_Get_file_error_routine(MPI_Errhandler handle, MPI_File_errhandler_function **function, int *kind)
{
    enum { CALL_FUNCTION = 2 };

    (void)handle;
    *function = dispatch;
    *kind = CALL_FUNCTION;
}

int PMPI_File_call_errhandler(MPI_File fh, int errorcode)
{
    const MPI_Errhandler *slot = handler_slot(fh);

    if (!slot)
        return refuse(MPI_FILE_NULL, MPI_ERR_FILE, "**iobadfh");
    if (*slot == MPIR_ERRORS_THROW_EXCEPTIONS)
        return errorcode;
    if (*slot != MPI_ERRORS_RETURN)
        dispatch(&fh, &errorcode);
    return MPI_SUCCESS;
}
