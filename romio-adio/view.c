/* Views, and the two file pointers. */
#include "common/log.h"
#include "romio-adio/datatype.h"
#include "romio-adio/driver.h"

/* The program may free its types once the view is set. Returns an error code. */
static int adopt_type(ADIO_File fd, MPI_Datatype type, const char *role, MPI_Datatype *copy)
{
    static const char *const faults[] = {
        [ORDER_OVERLAPPING] = "its blocks overlap, and the file is open for writing",
        [ORDER_DESCENDING] = "its displacements must not decrease",
        [ORDER_NEGATIVE] = "its displacements must not be negative",
    };

    *copy = type;
    if (!datatype_is_basic(type)) {
        PMPI_Type_contiguous(1, type, copy);
        PMPI_Type_commit(copy);
    }
    const struct pattern *pattern = datatype_pattern(*copy);
    if (!pattern)
        return error_code_of(-ENOMEM, true);

    enum pattern_order order = pattern_order(pattern);
    if (order == ORDER_ASCENDING || (order == ORDER_OVERLAPPING && fd->access_mode & ADIO_RDONLY))
        return MPI_SUCCESS;
    return error_code_of(explain(-EINVAL, "bad %s for %s: %s.", role, fd->filename, faults[order]), false);
}

static void swap_types(MPI_Datatype *a, MPI_Datatype *b)
{
    MPI_Datatype kept = *a;

    *a = *b;
    *b = kept;
}

void ADIOI_UNIVISTOR_Set_view(ADIO_File fd, ADIO_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                              MPI_Info info, int *error_code)
{
    struct open_file *file = file_of(fd);
    MPI_Datatype new_etype = MPI_BYTE;
    MPI_Datatype new_filetype = MPI_BYTE;
    int ignored = MPI_SUCCESS;

    ADIO_SetInfo(fd, info, &ignored);
    /* MPI_File_set_view has all ranks meet before this and after it. */
    if (file->pointer_moved)
        ADIOI_UNIVISTOR_Set_shared_fp(fd, 0, &ignored);
    file->read_pointer = false;

    *error_code = adopt_type(fd, etype, "etype", &new_etype);
    if (*error_code == MPI_SUCCESS)
        *error_code = adopt_type(fd, filetype, "filetype", &new_filetype);
    if (*error_code == MPI_SUCCESS) {
        swap_types(&fd->etype, &new_etype);
        swap_types(&fd->filetype, &new_filetype);
        PMPI_Type_size_x(fd->etype, &fd->etype_size);
        fd->disp = disp;
        file->view = datatype_pattern(fd->filetype);
        file->position = 0;
    } else {
        /* After an error MPI_File_set_view skips its second barrier, at which other ranks may be waiting. */
        PMPI_Barrier(fd->comm);
    }
    datatype_release(&new_etype);
    datatype_release(&new_filetype);
}

static bool view_is_empty(ADIO_File fd)
{
    return file_of(fd)->view->size == 0 || fd->etype_size == 0;
}

/* Keeps the error of a call that has no way to return it. */
static void defer(ADIO_File fd, int error)
{
    if (error && !file_of(fd)->failure)
        file_of(fd)->failure = file_error(fd, error);
}

ADIO_Offset driver_seek(ADIO_File fd, ADIO_Offset offset, int whence, int *error_code)
{
    struct open_file *file = file_of(fd);
    int64_t position = 0;

    (void)whence; /* ROMIO has resolved it. */
    if (__builtin_mul_overflow(offset, fd->etype_size, &position))
        position = INT64_MAX;
    *error_code = file->failure;
    file->position = (uint64_t)position;
    return offset;
}

ADIO_Offset ADIOI_UNIVISTOR_Position(ADIO_File fd)
{
    return view_is_empty(fd) ? 0 : (ADIO_Offset)file_of(fd)->position / fd->etype_size;
}

ADIO_Offset ADIOI_UNIVISTOR_Byte_offset(ADIO_File fd, ADIO_Offset offset)
{
    if (view_is_empty(fd))
        return fd->disp;
    return fd->disp + pattern_offset(file_of(fd)->view, (uint64_t)offset * (uint64_t)fd->etype_size);
}

ADIO_Offset ADIOI_UNIVISTOR_Eof_offset(ADIO_File fd)
{
    struct open_file *file = file_of(fd);
    uint64_t size = 0;

    defer(fd, client_size(file->cached, &size));
    if (view_is_empty(fd))
        return 0;

    ADIO_Offset position = (ADIO_Offset)pattern_position(file->view, (int64_t)size - fd->disp);
    return (position + fd->etype_size - 1) / fd->etype_size;
}

void ADIOI_UNIVISTOR_Get_shared_fp(ADIO_File fd, ADIO_Offset increment, ADIO_Offset *before, int *error_code)
{
    struct open_file *file = file_of(fd);
    double start = seconds_now();
    int64_t value = 0;

    defer(fd, client_pointer_add(file->cached, increment, &value));
    file->pointer_moved |= increment != 0;
    file->read_pointer = true;
    *before = value;
    *error_code = MPI_SUCCESS;
    blocked_end(start, 1);
}

void ADIOI_UNIVISTOR_Set_shared_fp(ADIO_File fd, ADIO_Offset offset, int *error_code)
{
    struct open_file *file = file_of(fd);

    defer(fd, client_pointer_set(file->cached, offset));
    file->pointer_moved = offset != 0;
    file->read_pointer = false;
    *error_code = MPI_SUCCESS;
}

int ADIOI_UNIVISTOR_Failure(ADIO_File fd)
{
    file_of(fd)->read_pointer = false;
    return file_of(fd)->failure;
}
