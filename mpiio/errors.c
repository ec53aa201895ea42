#include "mpiio/errors.h"

#include "common/log.h"
#include "mpiio/file.h"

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
    case ERROR_BUFFER:
        return MPI_ERR_BUFFER;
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
    return front_error_code(error_class(error), text);
}

bool error_is_everyday(int error)
{
    return error == -ENOENT || error == -EEXIST || error == -EACCES || error == -EISDIR ||
           error == -ENOTDIR || error == -ELOOP || error == -ENAMETOOLONG || error == -EROFS;
}

int file_error(struct open_file *file, int error)
{
    return error ? error_code_of(error, !atomic_exchange(&file->warned, true)) : MPI_SUCCESS;
}

int file_error_agreed(struct open_file *file, int error)
{
    if (error && file->team.rank != 0)
        file->warned = true;
    return file_error(file, error);
}
