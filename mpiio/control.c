/* The size, the sync and the shared pointer of an open file. */
#include "common/clock.h"
#include "common/log.h"
#include "mpiio/file.h"
#include "mpiio/process.h"

static int finish(struct open_file *file, int error, double start)
{
    blocked_end(start, 1);
    return file_error(file, error);
}

int file_size(struct open_file *file, int64_t *size)
{
    const double start = seconds_now();
    uint64_t bytes = 0;
    const int error = client_size(file->cached, &bytes);

    *size = (int64_t)bytes;
    return finish(file, error, start);
}

int file_resize_alone(struct open_file *file, int64_t size, bool grow_only)
{
    if (file->mode & MPI_MODE_RDONLY)
        return explain(-EROFS, "%s is not open for writing.", file->path);
    file->wrote = true;
    return client_resize(file->cached, (uint64_t)size, grow_only);
}

/* Rank 0 resizes the file. The others wait for it, since no rank may write until that is done. */
int file_resize(struct open_file *file, int64_t size, bool grow_only)
{
    const double start = seconds_now();
    const int error =
        team_agree(&file->team, file->team.rank == 0 ? file_resize_alone(file, size, grow_only) : 0);

    blocked_end(start, 1);
    return file_error_agreed(file, error);
}

/* Stock ROMIO's sync does not wait for other ranks, and so forgives a program that calls it on some only. */
int file_sync(struct open_file *file, bool told_to_meet)
{
    const double start = seconds_now();
    const bool meet =
        told_to_meet || file->options.consistency != CONSISTENCY_POSIX || file->options.flush == FLUSH_SYNC;
    uint64_t clock = 0;
    int error = client_publish(file->cached, &clock);

    if (meet && file->team.size > 1) /* NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_IN_PLACE. */
        PMPI_Allreduce(MPI_IN_PLACE, &clock, 1, MPI_UINT64_T, MPI_MAX, file->team.comm);
    if (!error)
        error = client_sync(file->cached, clock);
    if (!meet)
        return finish(file, error, start);
    error = team_agree(&file->team, error);
    blocked_end(start, 1);
    return file_error_agreed(file, error);
}

int file_pointer_add(struct open_file *file, int64_t amount, int64_t *before)
{
    const double start = seconds_now();

    *before = 0;
    if (amount != 0)
        file->moved_pointer = true;
    return finish(file, client_pointer_add(file->cached, amount, before), start);
}

int file_pointer_set(struct open_file *file, int64_t value)
{
    file->moved_pointer = value != 0;
    return file_error(file, client_pointer_set(file->cached, value));
}
