/* Open, close and delete, and the hand-over of files that bypass the cache. */
#include "romio-adio/driver.h"

void driver_set_info(ADIO_File fd, MPI_Info info, int *error_code)
{
    /* At the open, `info` is ROMIO's copy. ROMIO must not see the hints that we compare: it broadcasts each
     * one that a rank has, and so hangs if another rank lacks it. */
    if (!fd->hints->initialized && info != MPI_INFO_NULL) {
        PMPI_Info_create(&fd->info);
        hints_move(info, fd->info, false);
        if (team_of(fd->comm).rank == 0)
            hints_warn_of_unknown(info);
    }
    ADIOI_GEN_SetInfo(fd, info, error_code);
}

/* ROMIO compares the hints that it is given, so it gets the striping hints only if all ranks have them. */
static void give_back_hints(ADIO_File fd, const struct team *team)
{
    MPI_Info striping = MPI_INFO_NULL;
    int count = 0;

    PMPI_Info_create(&striping);
    hints_move(fd->info, striping, true);
    PMPI_Info_get_nkeys(striping, &count);
    if (team_all_have(team, count) && count > 0)
        ADIO_SetInfo(fd, striping, &(int){0});
    PMPI_Info_free(&striping);
}

/* Collective. Hands the file to the driver that ROMIO has for its file system. */
static int open_plain(ADIO_File fd, const struct team *team, int access_mode)
{
    int error_code = MPI_SUCCESS;
    /* NFS has the lowest number, and wins if any rank sees it. A bad path is for the open to report. */
    int64_t negated = -ADIOI_Detect_fstype(fd->filename, &(int){0});

    team_most(team, &negated, 1);
    fd->file_system = ADIOI_Fstype_operations((int)-negated) ? (int)-negated : ADIO_UFS;
    fd->fns = ADIOI_Fstype_operations(fd->file_system);
    PMPI_Info_set(fd->info, "romio_filesystem_type", fd->fns->fsname);
    give_back_hints(fd, team);
    ADIOI_OpenColl(fd, team->rank, access_mode, &error_code);
    return error_code;
}

void driver_open(ADIO_File fd, int rank, int access_mode, int *error_code)
{
    const struct team team = team_of(fd->comm);
    struct driver_file *own = ADIOI_Calloc(1, sizeof *own);
    struct open_file *file = &own->file;

    (void)rank;
    *file = (struct open_file){.team = team, .path = fd->filename, .mode = access_mode};
    *error_code = UNLOCKED(file_open(file, fd->info));
    if (*error_code != MPI_SUCCESS || !file->cached) {
        ADIOI_Free(own);
        if (*error_code == MPI_SUCCESS)
            *error_code = open_plain(fd, &team, access_mode);
        return;
    }
    fd->fs_ptr = own;
    fd->access_mode = access_mode;
    fd->fp_ind = (ADIO_Offset)file->position;
    fd->fd_sys = -1;
    fd->is_open = 1;
    hints_report(fd->info, &file->options, client_stripes(file->cached));
}

void driver_close(ADIO_File fd, int *error_code)
{
    struct driver_file *own = driver_file_of(fd);

    *error_code = MPI_SUCCESS;
    if (!own)
        return;
    fd->etype = fd->filetype = MPI_BYTE; /* They belong to the view, which the close frees. */
    *error_code = UNLOCKED(file_close(&own->file));
    if (own->failure)
        *error_code = own->failure;
    ADIOI_Free(own);
    fd->fs_ptr = NULL;
}

void driver_delete(const char *path, int *error_code)
{
    *error_code = UNLOCKED(file_delete(path));
}
