/* How errors travel between ranks, and become MPI's. */
#include "common/log.h"
#include "romio-adio/driver.h"

#include <limits.h>

int agree(MPI_Comm comm, int error)
{
    int rank = 0;
    int first = INT_MAX;
    struct {
        int error;
        char text[EXPLANATION_MAX];
    } message;

    PMPI_Comm_rank(comm, &rank);
    int vote = error ? rank : INT_MAX;
    PMPI_Allreduce(&vote, &first, 1, MPI_INT, MPI_MIN, comm);
    if (first == INT_MAX)
        return 0;

    memset(&message, 0, sizeof message);
    message.error = error;
    if (rank == first)
        snprintf(message.text, sizeof message.text, "%s", explanation(error));
    PMPI_Bcast(&message, sizeof message, MPI_BYTE, first, comm);
    return explain(message.error, "%s", message.text);
}

static int error_class(int error)
{
    switch (error) {
    case -EACCES:
    case -EPERM:
        return MPI_ERR_ACCESS;
    case -ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case -EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case -EROFS:
        return MPI_ERR_READ_ONLY;
    case -ENAMETOOLONG:
    case -EISDIR:
    case -ENOTDIR:
    case -ELOOP:
        return MPI_ERR_BAD_FILE;
    case -ENOSPC:
        return MPI_ERR_NO_SPACE;
    case -EDQUOT:
        return MPI_ERR_QUOTA;
    case -EBUSY:
        return MPI_ERR_FILE_IN_USE;
    case -ENOMEM:
        return MPI_ERR_NO_MEM;
    case ERROR_NOT_SAME:
        return MPI_ERR_NOT_SAME;
    case ERROR_HINT_VALUE:
        return MPI_ERR_INFO_VALUE;
    default:
        return MPI_ERR_IO;
    }
}

int error_code_of(int error, bool aloud)
{
    if (!error)
        return MPI_SUCCESS;

    const char *text = explanation(error);
    if (aloud)
        log_warning("%s", text);
    /* MPICH uses a message that is not in its catalog as the format itself. */
    return MPIO_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, "univistor", 0, error_class(error),
                                "univistor", "%s", text);
}

static int report(struct open_file *file, int error, bool speaks)
{
    if (!error)
        return MPI_SUCCESS;

    bool aloud = speaks && !file->warned;
    file->warned = true;
    return error_code_of(error, aloud);
}

int file_error(ADIO_File fd, int error)
{
    return report(file_of(fd), error, true);
}

int file_error_agreed(ADIO_File fd, int error)
{
    return report(file_of(fd), error, file_of(fd)->rank == 0);
}
