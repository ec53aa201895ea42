#include "pmpi/handles.h"

#include "common/direct_calls.h"
#include "common/log.h"
#include "mpiio/process.h"
#include "pmpi/native.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKET_BITS 10
/* Few placeholders are kept for reuse, since each holds a descriptor and a communicator. */
#define SPARE_PLACEHOLDERS 4

/* A binding stays in its bucket for ever, so lookups need no lock. It is used again once its handle is
 * NULL. */
struct binding {
    _Atomic(MPI_File) handle;
    struct cached_handle *cached;
    struct binding *next;
};

static struct {
    pthread_mutex_t lock; /* Lookups do not take it. */
    struct binding *_Atomic buckets[1 << BUCKET_BITS];
    MPI_File spares[SPARE_PLACEHOLDERS];
    int spare_count;
    bool is_finalizing;
    atomic_bool will_close;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct binding *_Atomic *bucket_of(MPI_File handle)
{
    return &table.buckets[(uint64_t)(uintptr_t)handle * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

static struct binding *find_in(struct binding *binding, MPI_File handle)
{
    while (binding && binding->handle != handle)
        binding = binding->next;
    return binding;
}

struct cached_handle *handle_find(MPI_File handle)
{
    const struct binding *binding = handle ? find_in(*bucket_of(handle), handle) : NULL;

    return binding ? binding->cached : NULL;
}

static MPI_File take_spare(void)
{
    pthread_mutex_lock(&table.lock);
    MPI_File handle = table.spare_count > 0 ? table.spares[--table.spare_count] : MPI_FILE_NULL;
    pthread_mutex_unlock(&table.lock);
    return handle;
}

static int close_spares(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    pthread_mutex_lock(&table.lock);
    table.is_finalizing = true;
    pthread_mutex_unlock(&table.lock);
    for (MPI_File handle; (handle = take_spare()) != MPI_FILE_NULL;)
        NATIVE(close)(&handle);
    return MPI_SUCCESS;
}

/* The placeholder is a temporary file. Opening the user's file would cost a request from every rank, and
 * settle its Lustre layout. */
static int open_placeholder(MPI_File *handle)
{
    const struct settings *settings = process_settings(&(int){0});
    const char *folder = settings ? settings->run_dir : "/dev/shm";
    /* ROMIO takes all before a colon for the name of a driver. */
    const char *driver = INTERFACE_IS_MPICH && strchr(folder, ':') ? "ufs:" : "";
    char name[PATH_MAX];
    char *path = name + strlen(driver);

    snprintf(name, sizeof name, "%s%s/univistor-handle-XXXXXX", driver, folder);
    const int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return explain(-EIO, "cannot make a file handle in %s: %s.%s", folder, strerror(errno),
                       errno == EMFILE ? " Raise `ulimit -n`." : "");
    close(fd);
    const int error_code = NATIVE(open)(MPI_COMM_SELF, name, MPI_MODE_RDONLY, MPI_INFO_NULL, handle);
    direct_unlink(AT_FDCWD, path, 0);
    if (error_code != MPI_SUCCESS)
        return explain(-EIO, "MPI cannot open another file. Close some, or raise `ulimit -n`.");
    /* MPICH counts no reference for the handler that a file inherits, yet drops one when that is replaced. */
    if (!INTERFACE_IS_OPEN_MPI)
        NATIVE(get_errhandler)(*handle, &(MPI_Errhandler){0});
    /* This is registered after the first open, so that the spares are closed before the MPI takes its own I/O
     * apart. */
    if (!atomic_exchange(&table.will_close, true))
        at_finalize(MPI_COMM_SELF, close_spares, NULL);
    return 0;
}

static int take_placeholder(MPI_File *handle)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;

    *handle = take_spare();
    if (*handle == MPI_FILE_NULL)
        return open_placeholder(handle);
    NATIVE(get_errhandler)(MPI_FILE_NULL, &handler);
    NATIVE(set_errhandler)(*handle, handler);
    PMPI_Errhandler_free(&handler);
    return 0;
}

static void release_placeholder(MPI_File handle)
{
    NATIVE(set_errhandler)(handle, MPI_ERRORS_RETURN);
    pthread_mutex_lock(&table.lock);
    const bool is_kept = !table.is_finalizing && table.spare_count < SPARE_PLACEHOLDERS;
    if (is_kept)
        table.spares[table.spare_count++] = handle;
    pthread_mutex_unlock(&table.lock);
    if (!is_kept)
        NATIVE(close)(&handle);
}

int handle_bind(struct cached_handle *cached)
{
    MPI_File handle = MPI_FILE_NULL;
    const int error = take_placeholder(&handle);

    if (error)
        return error;
    pthread_mutex_lock(&table.lock);
    struct binding *_Atomic *bucket = bucket_of(handle);
    struct binding *binding = find_in(*bucket, NULL);
    if (!binding && (binding = calloc(1, sizeof *binding))) {
        binding->next = *bucket;
        *bucket = binding;
    }
    if (binding) {
        binding->cached = cached;
        binding->handle = cached->handle = handle;
    }
    pthread_mutex_unlock(&table.lock);
    if (!binding)
        release_placeholder(handle);
    return binding ? 0 : -ENOMEM;
}

void handle_unbind(struct cached_handle *cached)
{
    if (cached->handle == MPI_FILE_NULL)
        return;
    find_in(*bucket_of(cached->handle), cached->handle)->handle = NULL;
    release_placeholder(cached->handle);
    cached->handle = MPI_FILE_NULL;
}

/* Only MPICH lets a program call the error handler of MPI_FILE_NULL. Elsewhere the error is raised on a fresh
 * placeholder, which has the same handler. */
int raise_without_file(int error_code)
{
    MPI_File handle = MPI_FILE_NULL;

    if (INTERFACE_IS_MPICH)
        return native_raise(MPI_FILE_NULL, error_code);
    if (error_code != MPI_SUCCESS && take_placeholder(&handle) == 0) {
        native_raise(handle, error_code);
        release_placeholder(handle);
    }
    return error_code;
}
