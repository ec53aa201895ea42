#include "romio-adio/glue/glue.h"

#include "common/log.h"
#include "mpiio/datatype.h"
#include "mpiio/process.h"

#include <dlfcn.h>
#include <pthread.h>

/* The bit of an MPICH error code that says it cannot be returned. */
#define FATAL_BIT 0x80

typedef int create_code_function(int last, int fatal, const char *function, int line, int class,
                                 const char *generic, const char *specific, ...);

static struct {
    void *library;
    create_code_function *create_code;
    bool threaded;
    pthread_mutex_t lock; /* Recursive: error handlers run under it, and may call MPI-IO. */
    MPI_Comm quiet;       /* Calls on this communicator return their errors. */
} mpich = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, .quiet = MPI_COMM_NULL};

void *glue_original(const char *name)
{
    return dlsym(mpich.library, name);
}

static int free_quiet(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    return PMPI_Comm_free(&mpich.quiet);
}

void univistor_front_load(void *mpi_library)
{
    int level = MPI_THREAD_SINGLE;

    mpich.library = mpi_library;
    mpich.create_code = (create_code_function *)glue_original("MPIR_Err_create_code");
    PMPI_Query_thread(&level);
    mpich.threaded = level == MPI_THREAD_MULTIPLE;
    /* Not a duplicate, which would run the program's attribute callbacks. */
    PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &mpich.quiet);
    PMPI_Comm_set_errhandler(mpich.quiet, MPI_ERRORS_RETURN);
    at_finalize(LAST_COMMUNICATOR, free_quiet, NULL);
}

void univistor_front_begin(void)
{
    process_begin();
}

int MPIR_Ext_init(void)
{
    return MPI_SUCCESS;
}

void MPIR_Ext_cs_enter(void)
{
    if (mpich.threaded)
        pthread_mutex_lock(&mpich.lock);
}

void MPIR_Ext_cs_exit(void)
{
    if (mpich.threaded)
        pthread_mutex_unlock(&mpich.lock);
}

/* MPICH puts the kind of a handle in its top bits. */
static bool datatype_is_basic(MPI_Datatype type)
{
    return (unsigned)type >> 24 == (unsigned)MPI_BYTE >> 24;
}

int MPIR_Ext_datatype_iscommitted(MPI_Datatype datatype)
{
    int size = 0;

    /* MPI_Pack_size is the cheapest call that insists on a committed type. */
    return datatype_is_basic(datatype) ? MPI_SUCCESS : PMPI_Pack_size(0, datatype, mpich.quiet, &size);
}

void MPIR_Datatype_iscontig(MPI_Datatype datatype, int *flag);

/* The answer must be exact: ROMIO cannot flatten some of the types that MPICH calls contiguous. */
void MPIR_Datatype_iscontig(MPI_Datatype datatype, int *flag)
{
    MPI_Count size = 0;
    MPI_Count lower = 0;
    MPI_Count extent = 0;

    *flag = 1;
    if (datatype_is_basic(datatype))
        return;
    PMPI_Type_size_x(datatype, &size);
    PMPI_Type_get_extent_x(datatype, &lower, &extent);
    if (size != extent) {
        *flag = 0;
    } else if (size > 0) {
        const struct pattern *pattern = datatype_pattern(datatype);
        *flag = pattern && pattern_is_dense(pattern);
    }
}

/* MPICH exports only the variadic form. ROMIO's messages take at most four strings and integers. */
int MPIR_Err_create_code_valist(int last, int fatal, const char function[], int line, int class,
                                const char generic[], const char specific[], va_list arguments)
{
    intptr_t words[4] = {0};
    const char *format = specific;

    if (!mpich.create_code)
        return class;
    for (size_t i = 0; i < 4 && format && (format = strchr(format, '%')); i++, format++)
        words[i] = format[1] == 'd' ? va_arg(arguments, int) : va_arg(arguments, intptr_t);
    return mpich.create_code(last, fatal, function, line, class, generic, specific, words[0], words[1],
                             words[2], words[3]);
}

int MPIR_Err_is_fatal(int error_code)
{
    return (error_code & FATAL_BIT) != 0;
}

void MPIR_Err_get_string(int error_code, char *text, int size, MPIR_Err_get_class_string_func_t unused)
{
    char whole[MPI_MAX_ERROR_STRING] = "";
    int length = 0;

    (void)unused;
    PMPI_Error_string(error_code, whole, &length);
    snprintf(text, (size_t)size, "%s", whole);
}

/* This is called only where stock ROMIO ends the job too: for a fatal error handler, or a broken assertion of
 * its own. */
int MPIR_Abort(MPI_Comm comm, int mpi_errno, int exit_code, const char *error_msg)
{
    int class = MPI_ERR_OTHER;

    (void)mpi_errno;
    fprintf(stderr, "%s\n", error_msg);
    PMPI_Error_class(exit_code, &class);
    return PMPI_Abort(comm, class);
}

int MPIR_Ext_assert_fail(const char *cond, const char *file_name, int line_num)
{
    log_warning("ROMIO's assertion failed at %s:%d: %s", file_name, line_num, cond);
    return PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_INTERN);
}
