/* Files that bypass the cache: excluded ones, devices, and all of them when no server answers. */
#include "common/direct_calls.h"
#include "common/log.h"
#include "common/mark.h"
#include "romio-adio/driver.h"

static int bring_disk_up_to_date(const char *path, int fd, bool writing)
{
    struct client *client = link_client();
    const struct settings *settings = link_settings(&(int){0});

    if (mark_check(fd, path, client ? client_run(client) : 0, settings ? settings->state_dir : NULL) ==
        -EBUSY)
        return -EBUSY;
    return client ? client_act(client, fd, writing ? FILE_RELEASE : FILE_FLUSH, 0, NULL) : 0;
}

/* Succeeds when the disk holds the whole file, or there is none. */
static int make_disk_current(const char *path, bool writing)
{
    struct stat status;
    int fd = direct_open(AT_FDCWD, path, O_PATH, 0);
    int error = 0;

    if (fd < 0)
        return 0;
    if (direct_fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        error = bring_disk_up_to_date(path, fd, writing);
    close(fd);
    return error;
}

int plain_open(ADIO_File fd, int rank, int access_mode)
{
    int error_code = MPI_SUCCESS;
    int error = rank == 0 ? make_disk_current(fd->filename, !(access_mode & ADIO_RDONLY)) : 0;

    error = agree(fd->comm, error);
    if (error)
        return error_code_of(error, rank == 0);

    /* NFS has the lowest number, and wins if any rank sees it. A bad path is for the open to report. */
    int detected = ADIOI_Detect_fstype(fd->filename, &error_code);
    PMPI_Allreduce(&detected, &fd->file_system, 1, MPI_INT, MPI_MIN, fd->comm);
    if (!ADIOI_Fstype_operations(fd->file_system))
        fd->file_system = ADIO_UFS;
    fd->fns = ADIOI_Fstype_operations(fd->file_system);
    PMPI_Info_set(fd->info, "romio_filesystem_type", fd->fns->fsname);

    /* ROMIO compares the hints that it is given, so give them only if all ranks have them. */
    MPI_Info striping = hints_withdraw(fd);
    int mine[2] = {0};
    int most[2];
    PMPI_Info_get_nkeys(striping, &mine[0]);
    mine[1] = -mine[0];
    PMPI_Allreduce(mine, most, 2, MPI_INT, MPI_MAX, fd->comm);
    if (most[0] > 0 && most[0] == -most[1])
        ADIO_SetInfo(fd, striping, &error_code);
    PMPI_Info_free(&striping);

    error_code = MPI_SUCCESS;
    ADIOI_OpenColl(fd, rank, access_mode, &error_code);
    return error_code;
}
