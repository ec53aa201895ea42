/* Views, and the two file pointers. The shared one counts etypes. */
#include "romio-adio/driver.h"

/* Keeps the error of a call that has no way to return it. */
static void defer(ADIO_File fd, int error_code)
{
    if (!driver_file_of(fd)->failure)
        driver_file_of(fd)->failure = error_code;
}

void ADIOI_UNIVISTOR_Set_view(ADIO_File fd, ADIO_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                              MPI_Info info, int *error_code)
{
    struct open_file *file = file_of(fd);
    struct view view;

    ADIO_SetInfo(fd, info, &(int){0});
    /* MPI_File_set_view has all ranks meet before this and after it. */
    if (file->moved_pointer)
        defer(fd, file_pointer_set(file, 0));
    driver_file_of(fd)->read_pointer = false;

    *error_code = view_make(file, disp, etype, filetype, &view);
    if (*error_code != MPI_SUCCESS) {
        /* After an error MPI_File_set_view skips its second barrier, at which other ranks may be waiting. */
        PMPI_Barrier(fd->comm);
        return;
    }
    view_adopt(file, &view);
    fd->disp = disp;
    fd->etype = view.etype;
    fd->filetype = view.filetype;
    fd->etype_size = view.etype_size;
}

ADIO_Offset driver_seek(ADIO_File fd, ADIO_Offset offset, int whence, int *error_code)
{
    (void)whence; /* ROMIO has resolved it. */
    file_of(fd)->position = view_position(&file_of(fd)->view, offset);
    *error_code = driver_file_of(fd)->failure;
    return offset;
}

ADIO_Offset ADIOI_UNIVISTOR_Position(ADIO_File fd)
{
    return view_offset(&file_of(fd)->view, file_of(fd)->position);
}

ADIO_Offset ADIOI_UNIVISTOR_Byte_offset(ADIO_File fd, ADIO_Offset offset)
{
    const struct view *view = &file_of(fd)->view;

    return view_byte(view, view_position(view, offset));
}

ADIO_Offset ADIOI_UNIVISTOR_Eof_offset(ADIO_File fd)
{
    int64_t offset = 0;

    defer(fd, file_end(file_of(fd), &offset));
    return offset;
}

void ADIOI_UNIVISTOR_Get_shared_fp(ADIO_File fd, ADIO_Offset increment, ADIO_Offset *before, int *error_code)
{
    int64_t value = 0;

    defer(fd, file_pointer_add(file_of(fd), increment, &value));
    driver_file_of(fd)->read_pointer = true;
    *before = value;
    *error_code = MPI_SUCCESS;
}

void ADIOI_UNIVISTOR_Set_shared_fp(ADIO_File fd, ADIO_Offset offset, int *error_code)
{
    defer(fd, file_pointer_set(file_of(fd), offset));
    driver_file_of(fd)->read_pointer = false;
    *error_code = MPI_SUCCESS;
}

int ADIOI_UNIVISTOR_Failure(ADIO_File fd)
{
    driver_file_of(fd)->read_pointer = false;
    return driver_file_of(fd)->failure;
}
