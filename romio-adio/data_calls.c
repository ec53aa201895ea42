/* The forms of read and write. In all of them each rank moves its own bytes, at once: there is no shuffle
 * between ranks and no sieving, since the flush does the aggregating. */
#include "romio-adio/datatype.h"
#include "romio-adio/driver.h"

static int run(ADIO_File fd, const struct access *access, uint64_t *done)
{
    struct open_file *file = file_of(fd);

    *done = 0;
    file->read_pointer = false;
    return file->failure ? 0 : transfer(fd, access, done);
}

static int outcome(ADIO_File fd, int error)
{
    return error ? file_error(fd, error) : file_of(fd)->failure;
}

static void set_status(MPI_Status *status, uint64_t bytes)
{
    if (status != MPI_STATUS_IGNORE)
        PMPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)bytes);
}

static int independent(ADIO_File fd, const struct access *access, MPI_Status *status)
{
    uint64_t done = 0;
    int error = run(fd, access, &done);

    set_status(status, done);
    return outcome(fd, error);
}

/* In stock ROMIO no rank starts a collective call before all have come to it, and none leaves an interleaved
 * write before all of it is written. Programs rely on both, whatever the standard says: they overwrite or
 * read back one collective write with the next call. So the ranks meet here too, unless nothing can change
 * or a hint has turned ROMIO's own meeting off. The ordered calls need it to go in rank order. */
static bool ranks_meet(ADIO_File fd, bool writing)
{
    int hint = writing ? fd->hints->cb_write : fd->hints->cb_read;

    if (file_of(fd)->ranks == 1)
        return false;
    return file_of(fd)->read_pointer || (!(fd->access_mode & ADIO_RDONLY) && hint != ADIOI_HINT_DISABLE);
}

static int collective(ADIO_File fd, const struct access *access, MPI_Status *status)
{
    int strided = access->writing && !pattern_is_dense(file_of(fd)->view);
    int any_strided = 0;
    uint64_t done = 0;

    if (ranks_meet(fd, access->writing)) {
        double start = seconds_now();
        PMPI_Allreduce(&strided, &any_strided, 1, MPI_INT, MPI_MAX, fd->comm);
        blocked_end(start, 1);
    }
    int error = run(fd, access, &done);
    set_status(status, done);
    if (!any_strided)
        return outcome(fd, error);

    double start = seconds_now();
    error = agree(fd->comm, error);
    blocked_end(start, 1);
    return error ? file_error_agreed(fd, error) : file_of(fd)->failure;
}

void ADIOI_UNIVISTOR_Abstain(ADIO_File fd, int writing)
{
    collective(fd, &(struct access){.writing = writing, .type = MPI_BYTE}, MPI_STATUS_IGNORE);
}

static int nonblocking(ADIO_File fd, const struct access *access, MPI_Request *request)
{
    uint64_t done = 0;
    int error_code = outcome(fd, run(fd, access, &done));

    MPIO_Completed_request_create(&fd, (MPI_Offset)done, &error_code, request);
    return error_code;
}

/* A nonblocking collective call completes when all ranks have done their part. */
struct pending {
    MPI_Request request;
    MPI_Request barrier;
    uint64_t bytes;
};

static int pending_query(void *state, MPI_Status *status)
{
    set_status(status, ((struct pending *)state)->bytes);
    return PMPI_Status_set_cancelled(status, 0);
}

static int pending_free(void *state)
{
    ADIOI_Free(state);
    return MPI_SUCCESS;
}

static int pending_cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

static int pending_poll(void *state, MPI_Status *status)
{
    struct pending *pending = state;
    int arrived = 0;

    (void)status;
    if (pending->barrier == MPI_REQUEST_NULL)
        return MPI_SUCCESS;
    PMPI_Test(&pending->barrier, &arrived, MPI_STATUS_IGNORE);
    return arrived ? PMPI_Grequest_complete(pending->request) : MPI_SUCCESS;
}

static int pending_wait(int count, void **states, double timeout, MPI_Status *status)
{
    (void)timeout;
    for (int i = 0; i < count; i++)
        while (((struct pending *)states[i])->barrier != MPI_REQUEST_NULL)
            pending_poll(states[i], status);
    return MPI_SUCCESS;
}

static int nonblocking_collective(ADIO_File fd, const struct access *access, MPI_Request *request)
{
    if (!ranks_meet(fd, access->writing))
        return nonblocking(fd, access, request);

    struct pending *pending = ADIOI_Calloc(1, sizeof *pending);
    int error_code = outcome(fd, run(fd, access, &pending->bytes));
    PMPI_Ibarrier(fd->comm, &pending->barrier);
    PMPIX_Grequest_start(pending_query, pending_free, pending_cancel, pending_poll, pending_wait, pending,
                         &pending->request);
    *request = pending->request;
    return error_code;
}

/* ADIO has twelve entries with one list of arguments. Only the contiguous ones get their offset in bytes. */
#define DATA_CALL(name, form, result_type, qualifier, is_write, explicit_origin)                             \
    void name(ADIO_File fd, qualifier void *buffer, int count, MPI_Datatype type, int pointer,               \
              ADIO_Offset offset, result_type result, int *error_code)                                       \
    {                                                                                                        \
        enum origin origin = pointer == ADIO_INDIVIDUAL ? AT_POINTER : (explicit_origin);                    \
        struct access access = {is_write, (void *)buffer, count, type, origin, offset};                      \
        *error_code = form(fd, &access, result);                                                             \
    }

DATA_CALL(driver_read_contiguous, independent, MPI_Status *, , false, AT_BYTE)
DATA_CALL(driver_read_strided, independent, MPI_Status *, , false, AT_ETYPE)
DATA_CALL(driver_read_all, collective, MPI_Status *, , false, AT_ETYPE)
DATA_CALL(driver_write_contiguous, independent, MPI_Status *, const, true, AT_BYTE)
DATA_CALL(driver_write_strided, independent, MPI_Status *, const, true, AT_ETYPE)
DATA_CALL(driver_write_all, collective, MPI_Status *, const, true, AT_ETYPE)
DATA_CALL(driver_iread_contiguous, nonblocking, MPI_Request *, , false, AT_BYTE)
DATA_CALL(driver_iread_strided, nonblocking, MPI_Request *, , false, AT_ETYPE)
DATA_CALL(driver_iread_all, nonblocking_collective, MPI_Request *, , false, AT_ETYPE)
DATA_CALL(driver_iwrite_contiguous, nonblocking, MPI_Request *, const, true, AT_BYTE)
DATA_CALL(driver_iwrite_strided, nonblocking, MPI_Request *, const, true, AT_ETYPE)
DATA_CALL(driver_iwrite_all, nonblocking_collective, MPI_Request *, const, true, AT_ETYPE)

static int free_type(MPI_Comm comm, int key, void *value, void *unused)
{
    MPI_Datatype type = (MPI_Datatype)(intptr_t)value;

    (void)comm, (void)key, (void)unused;
    return PMPI_Type_free(&type);
}

/* The type lasts until MPI_Finalize, since a nonblocking call on a plain file may outlive its caller. That
 * is a few hundred bytes for each call that moves 2 GiB or more. */
MPI_Datatype ADIOI_UNIVISTOR_Large_type(MPI_Count count, MPI_Datatype datatype)
{
    enum { GROUP = 1 << 30 };
    MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, datatype};
    MPI_Datatype large = MPI_DATATYPE_NULL;
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;

    /* ROMIO's own check reports a bad type. */
    if (MPIR_Ext_datatype_iscommitted(datatype) != MPI_SUCCESS)
        return datatype;
    PMPI_Type_get_extent(datatype, &lower, &extent);
    PMPI_Type_contiguous(GROUP, datatype, &parts[0]);

    const int lengths[2] = {(int)(count / GROUP), (int)(count % GROUP)};
    const MPI_Aint offsets[2] = {0, (count - count % GROUP) * extent};
    PMPI_Type_create_struct(2, lengths, offsets, parts, &large);
    PMPI_Type_commit(&large);
    PMPI_Type_free(&parts[0]);
    at_finalize(free_type, (void *)(intptr_t)large); /* NOLINT(performance-no-int-to-ptr) */
    return large;
}
