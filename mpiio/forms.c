/* The forms of read and write. In all of them each rank moves its own bytes, at once: there is no shuffle
 * between ranks and no sieving, since the flush does the aggregating. */
#include "common/clock.h"
#include "mpiio/file.h"
#include "mpiio/process.h"

#include <stdlib.h>

/* MPICH can poll a request of ours, and its own I/O has the ranks meet in nonblocking calls too. */
#define HAS_POLLED_REQUESTS INTERFACE_IS_MPICH

static void set_status(MPI_Status *status, uint64_t bytes)
{
    if (status != MPI_STATUS_IGNORE) /* NOLINT(performance-no-int-to-ptr) */
        PMPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)bytes);
}

static int transfer_alone(struct open_file *file, const struct access *access, MPI_Status *status)
{
    uint64_t done = 0;
    const int error = transfer(file, access, &done);

    set_status(status, done);
    return error ? file_error(file, error) : MPI_SUCCESS;
}

/* In stock ROMIO no rank starts a collective call before all have come to it, and none leaves an interleaved
 * write before all of it is written. Programs rely on both, whatever the standard says: they overwrite or
 * read back one collective write with the next call. So the ranks meet here too, unless nothing can change.
 */
bool ranks_meet(const struct open_file *file, bool told_not_to)
{
    return !(file->mode & MPI_MODE_RDONLY) && !told_not_to;
}

int transfer_blocking(struct open_file *file, const struct access *access, bool meet, MPI_Status *status)
{
    int64_t any_strided = access->writing && !pattern_is_dense(file->view.pattern);
    uint64_t done = 0;

    if (!meet || file->team.size == 1)
        return transfer_alone(file, access, status);
    double start = seconds_now();
    team_most(&file->team, &any_strided, 1);
    blocked_end(start, 1);
    if (!any_strided)
        return transfer_alone(file, access, status);

    int error = transfer(file, access, &done);
    set_status(status, done);
    start = seconds_now();
    error = team_agree(&file->team, error);
    blocked_end(start, 1);
    return file_error_agreed(file, error);
}

struct pending {
    MPI_Request request;
    MPI_Request barrier; /* Until all ranks have done their part. */
    uint64_t bytes;
    int error_code;
};

/* Elsewhere than in MPICH, the error of a generalized request would go to another handler than that of the
 * MPI's own I/O, and by default abort the job. The call that began it has returned the error. */
static int pending_query(void *state, MPI_Status *status)
{
    const struct pending *pending = state;

    set_status(status, pending->bytes);
    PMPI_Status_set_cancelled(status, 0);
    status->MPI_SOURCE = status->MPI_TAG = MPI_UNDEFINED;
    return HAS_POLLED_REQUESTS ? pending->error_code : MPI_SUCCESS;
}

static int pending_free(void *state)
{
    free(state);
    return MPI_SUCCESS;
}

static int pending_cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

#if HAS_POLLED_REQUESTS
static int pending_poll(void *state, MPI_Status *status)
{
    struct pending *pending = state;
    int arrived = 0;

    (void)status;
    if (pending->barrier == MPI_REQUEST_NULL)
        return MPI_SUCCESS;
    PMPI_Test(&pending->barrier, &arrived, MPI_STATUS_IGNORE); /* NOLINT(performance-no-int-to-ptr) */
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
#endif

static void start_request(const struct team *team, struct pending *pending, bool meet, MPI_Request *request)
{
#if HAS_POLLED_REQUESTS
    if (meet && team->size > 1) {
        PMPI_Ibarrier(team->comm, &pending->barrier);
        PMPIX_Grequest_start(pending_query, pending_free, pending_cancel, pending_poll, pending_wait, pending,
                             &pending->request);
        *request = pending->request;
        return;
    }
#endif
    (void)team, (void)meet;
    PMPI_Grequest_start(pending_query, pending_free, pending_cancel, pending, request);
    PMPI_Grequest_complete(*request);
}

int transfer_nonblocking(struct open_file *file, const struct access *access, bool meet, MPI_Request *request)
{
    struct pending *pending = calloc(1, sizeof *pending);

    *request = MPI_REQUEST_NULL;
    if (!pending)
        return file_error(file, -ENOMEM);
    const int error_code = pending->error_code = file_error(file, transfer(file, access, &pending->bytes));
    start_request(&file->team, pending, meet, request);
    return error_code;
}
