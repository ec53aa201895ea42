/* The reads and writes of the driver table. */
#include "mpiio/process.h"
#include "romio-adio/driver.h"

enum form { FORM_ALONE, FORM_TOGETHER };

/* What the offset of a call counts. It counts bytes of the file only if the view is dense. */
enum unit { UNIT_BYTE, UNIT_ETYPE };

struct call {
    struct access access;
    bool meet;
};

/* After a failure that could not be returned, the offset is not to be trusted, and no data moves. */
static struct call prepare(ADIO_File fd, enum form form, enum unit unit, ADIO_Offset offset,
                           struct access access)
{
    struct driver_file *own = driver_file_of(fd);
    const int hint = access.writing ? fd->hints->cb_write : fd->hints->cb_read;
    /* The ordered calls need the meeting to go in rank order. */
    const bool meet =
        form == FORM_TOGETHER && (own->read_pointer || ranks_meet(&own->file, hint == ADIOI_HINT_DISABLE));

    own->read_pointer = false;
    access.is_external32 = fd->is_external32;
    access.position =
        unit == UNIT_BYTE ? (uint64_t)offset - (uint64_t)fd->disp : view_position(&own->file.view, offset);
    if (own->failure)
        access.count = 0;
    return (struct call){access, meet};
}

static int blocking(ADIO_File fd, struct call call, MPI_Status *status)
{
    const int error_code = UNLOCKED(transfer_blocking(file_of(fd), &call.access, call.meet, status));

    return error_code ? error_code : driver_file_of(fd)->failure;
}

static int nonblocking(ADIO_File fd, struct call call, MPI_Request *request)
{
    const int error_code = UNLOCKED(transfer_nonblocking(file_of(fd), &call.access, call.meet, request));

    return error_code ? error_code : driver_file_of(fd)->failure;
}

void ADIOI_UNIVISTOR_Abstain(ADIO_File fd, int writing)
{
    const struct access nothing = {.writing = writing, .type = MPI_BYTE};

    blocking(fd, prepare(fd, FORM_TOGETHER, UNIT_ETYPE, 0, nothing), MPI_STATUS_IGNORE);
}

/* ADIO has twelve entries with one list of arguments. */
#define DATA_CALL(name, run, result_type, qualifier, is_write, form, unit)                                   \
    void name(ADIO_File fd, qualifier void *buffer, adio_count count, MPI_Datatype type, int pointer,        \
              ADIO_Offset offset, result_type result, int *error_code)                                       \
    {                                                                                                        \
        const struct access access = {.writing = (is_write),                                                 \
                                      .at_pointer = pointer == ADIO_INDIVIDUAL,                              \
                                      .buffer = (void *)buffer,                                              \
                                      .count = count,                                                        \
                                      .type = type};                                                         \
        *error_code = run(fd, prepare(fd, form, unit, offset, access), result);                              \
    }

DATA_CALL(driver_read_contiguous, blocking, MPI_Status *, , false, FORM_ALONE, UNIT_BYTE)
DATA_CALL(driver_read_strided, blocking, MPI_Status *, , false, FORM_ALONE, UNIT_ETYPE)
DATA_CALL(driver_read_all, blocking, MPI_Status *, , false, FORM_TOGETHER, UNIT_ETYPE)
DATA_CALL(driver_write_contiguous, blocking, MPI_Status *, const, true, FORM_ALONE, UNIT_BYTE)
DATA_CALL(driver_write_strided, blocking, MPI_Status *, const, true, FORM_ALONE, UNIT_ETYPE)
DATA_CALL(driver_write_all, blocking, MPI_Status *, const, true, FORM_TOGETHER, UNIT_ETYPE)
DATA_CALL(driver_iread_contiguous, nonblocking, MPI_Request *, , false, FORM_ALONE, UNIT_BYTE)
DATA_CALL(driver_iread_strided, nonblocking, MPI_Request *, , false, FORM_ALONE, UNIT_ETYPE)
DATA_CALL(driver_iread_all, nonblocking, MPI_Request *, , false, FORM_TOGETHER, UNIT_ETYPE)
DATA_CALL(driver_iwrite_contiguous, nonblocking, MPI_Request *, const, true, FORM_ALONE, UNIT_BYTE)
DATA_CALL(driver_iwrite_strided, nonblocking, MPI_Request *, const, true, FORM_ALONE, UNIT_ETYPE)
DATA_CALL(driver_iwrite_all, nonblocking, MPI_Request *, const, true, FORM_TOGETHER, UNIT_ETYPE)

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
    at_finalize(LAST_COMMUNICATOR, free_type,
                (void *)(intptr_t)large); /* NOLINT(performance-no-int-to-ptr) */
    return large;
}
