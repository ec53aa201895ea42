/* The driver table, and its small entries. */
#include "common/log.h"
#include "romio-adio/driver.h"

static int resize_here(ADIO_File fd, ADIO_Offset size, bool grow_only)
{
    if (fd->access_mode & ADIO_RDONLY)
        return explain(-EROFS, "%s is not open for writing.", fd->filename);
    file_of(fd)->wrote = true;
    return client_resize(file_of(fd)->cached, (uint64_t)size, grow_only);
}

/* ROMIO has had all ranks meet, so their earlier writes come first. None may write until it is done. */
static void driver_resize(ADIO_File fd, ADIO_Offset size, int *error_code)
{
    double start = seconds_now();
    int error = file_of(fd)->rank == 0 ? resize_here(fd, size, false) : 0;

    *error_code = file_error_agreed(fd, agree(fd->comm, error));
    blocked_end(start, 1);
}

static void driver_fcntl(ADIO_File fd, int request, ADIO_Fcntl_t *argument, int *error_code)
{
    double start = seconds_now();
    uint64_t size = 0;
    int error = 0;

    switch (request) {
    case ADIO_FCNTL_GET_FSIZE:
        error = client_size(file_of(fd)->cached, &size);
        argument->fsize = (ADIO_Offset)size;
        break;
    case ADIO_FCNTL_SET_DISKSPACE:
        error = resize_here(fd, argument->diskspace, true);
        break;
    case ADIO_FCNTL_SET_ATOMICITY:
        fd->atomicity = argument->atomicity != 0;
        break;
    default:
        error = -EINVAL;
    }
    *error_code = file_error(fd, error);
    blocked_end(start, 1);
}

static int sync_together(ADIO_File fd)
{
    struct client_file *cached = file_of(fd)->cached;
    uint64_t clock = 0;
    uint64_t latest = 0;
    int error = client_publish(cached, &clock);

    PMPI_Allreduce(&clock, &latest, 1, MPI_UINT64_T, MPI_MAX, fd->comm);
    if (!error) {
        MPIR_Ext_cs_exit();
        error = client_sync(cached, latest);
        MPIR_Ext_cs_enter();
    }
    return file_error_agreed(fd, agree(fd->comm, error));
}

static int sync_alone(ADIO_File fd)
{
    uint64_t clock = 0;
    int error = client_publish(file_of(fd)->cached, &clock);

    return file_error(fd, error ? error : client_sync(file_of(fd)->cached, clock));
}

/* Stock ROMIO's sync does not wait for other ranks, and so forgives a program that calls it on some only.
 * Ours waits only where the ranks have something to exchange or to wait for. */
static void driver_sync(ADIO_File fd, int *error_code)
{
    const struct open_file *file = file_of(fd);
    double start = seconds_now();
    bool together = file->options.consistency != CONSISTENCY_POSIX || file->options.flush == FLUSH_SYNC ||
                    fd->hints->synchronizing_flush == ADIOI_HINT_ENABLE;

    *error_code = together ? sync_together(fd) : sync_alone(fd);
    if (file->failure)
        *error_code = file->failure;
    blocked_end(start, 1);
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
