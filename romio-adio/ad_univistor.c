/* The driver table, and its small entries. */
#include "mpiio/process.h"
#include "romio-adio/driver.h"

/* MPICH uses a message that is not in its catalog as the format itself. */
int front_error_code(int class, const char *explanation)
{
    return MPIO_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, "univistor", 0, class, "univistor", "%s",
                                explanation);
}

int ADIOI_UNIVISTOR_Selected(const char *filename)
{
    return name_is_for_cache(filename);
}

const char *ADIOI_UNIVISTOR_Path(const char *filename)
{
    return name_as_path(filename);
}

static void driver_resize(ADIO_File fd, ADIO_Offset size, int *error_code)
{
    *error_code = UNLOCKED(file_resize(file_of(fd), size, false));
}

static void driver_fcntl(ADIO_File fd, int request, ADIO_Fcntl_t *argument, int *error_code)
{
    struct open_file *file = file_of(fd);
    int64_t size = 0;

    switch (request) {
    case ADIO_FCNTL_GET_FSIZE:
        *error_code = file_size(file, &size);
        argument->fsize = size;
        break;
    case ADIO_FCNTL_SET_DISKSPACE:
        *error_code = file_error(file, file_resize_alone(file, argument->diskspace, true));
        break;
    case ADIO_FCNTL_SET_ATOMICITY:
        fd->atomicity = file->is_atomic = argument->atomicity != 0;
        *error_code = MPI_SUCCESS;
        break;
    default:
        *error_code = file_error(file, -EINVAL);
    }
}

static void driver_sync(ADIO_File fd, int *error_code)
{
    *error_code = UNLOCKED(file_sync(file_of(fd), fd->hints->synchronizing_flush == ADIOI_HINT_ENABLE));
    if (driver_file_of(fd)->failure)
        *error_code = driver_file_of(fd)->failure;
}

static int driver_feature(ADIO_File fd, int feature)
{
    (void)fd;
    /* Sieving is never done. Claiming it keeps ROMIO's hints as a plain file needs them. */
    return feature == ADIO_SHARED_FP || feature == ADIO_ATOMIC_MODE || feature == ADIO_SCALABLE_OPEN ||
           feature == ADIO_SCALABLE_RESIZE || feature == ADIO_UNLINK_AFTER_CLOSE ||
           feature == ADIO_IMMEDIATELY_VISIBLE || feature == ADIO_DATA_SIEVING_WRITES;
}

/* ROMIO asks for byte-range locks in atomic mode. Each transfer takes the file's lock instead. */
static int driver_set_lock(ADIO_File fd, int command, int type, ADIO_Offset offset, int whence,
                           ADIO_Offset length)
{
    (void)fd, (void)command, (void)type, (void)offset, (void)whence, (void)length;
    return MPI_SUCCESS;
}

/* There is no entry for Open: only ROMIO's generic OpenColl and its deferred open call that. */
struct ADIOI_Fns_struct ADIO_UNIVISTOR_operations = {
    .fsname = "UNIVISTOR: a cache in memory and burst buffers over the file system",
    .ADIOI_xxx_OpenColl = driver_open,
    .ADIOI_xxx_Close = driver_close,
    .ADIOI_xxx_Delete = driver_delete,
    .ADIOI_xxx_SetInfo = driver_set_info,
    .ADIOI_xxx_SeekIndividual = driver_seek,
    .ADIOI_xxx_Fcntl = driver_fcntl,
    .ADIOI_xxx_Flush = driver_sync,
    .ADIOI_xxx_Resize = driver_resize,
    .ADIOI_xxx_Feature = driver_feature,
    .ADIOI_xxx_SetLock = driver_set_lock,
    .ADIOI_xxx_ReadContig = driver_read_contiguous,
    .ADIOI_xxx_ReadStrided = driver_read_strided,
    .ADIOI_xxx_ReadStridedColl = driver_read_all,
    .ADIOI_xxx_WriteContig = driver_write_contiguous,
    .ADIOI_xxx_WriteStrided = driver_write_strided,
    .ADIOI_xxx_WriteStridedColl = driver_write_all,
    .ADIOI_xxx_IreadContig = driver_iread_contiguous,
    .ADIOI_xxx_IreadStrided = driver_iread_strided,
    .ADIOI_xxx_IreadStridedColl = driver_iread_all,
    .ADIOI_xxx_IwriteContig = driver_iwrite_contiguous,
    .ADIOI_xxx_IwriteStrided = driver_iwrite_strided,
    .ADIOI_xxx_IwriteStridedColl = driver_iwrite_all,
    .ADIOI_xxx_ReadDone = ADIOI_FAKE_IODone,
    .ADIOI_xxx_WriteDone = ADIOI_FAKE_IODone,
    .ADIOI_xxx_ReadComplete = ADIOI_FAKE_IOComplete,
    .ADIOI_xxx_WriteComplete = ADIOI_FAKE_IOComplete,
};
