/* The ADIO driver: ROMIO's calls, turned into those of mpiio/. ROMIO holds its lock when it makes any of
 * them.
 */
#pragma once

#include "mpiio/file.h"

#include <adio.h>
#include <mpir_ext.h>

/* ADIO's `fs_ptr`. */
struct driver_file {
    struct open_file file;
    bool read_pointer; /* This rank has read the shared pointer for the transfer that comes next. */
    int failure;       /* The error code of a call that could not return it. */
};

static inline struct driver_file *driver_file_of(ADIO_File fd)
{
    return fd->fs_ptr;
}

static inline struct open_file *file_of(ADIO_File fd)
{
    return &driver_file_of(fd)->file;
}

/* Makes a call that returns an error code, while other threads may use their files. */
#define UNLOCKED(call)                                                                                       \
    ({                                                                                                       \
        MPIR_Ext_cs_exit();                                                                                  \
        const int unlocked_result = (call);                                                                  \
        MPIR_Ext_cs_enter();                                                                                 \
        unlocked_result;                                                                                     \
    })

/* open.c */

void driver_set_info(ADIO_File fd, MPI_Info info, int *error_code);
void driver_open(ADIO_File fd, int rank, int access_mode, int *error_code);
void driver_close(ADIO_File fd, int *error_code);
void driver_delete(const char *path, int *error_code);

/* view.c */

ADIO_Offset driver_seek(ADIO_File fd, ADIO_Offset offset, int whence, int *error_code);

/* data_calls.c: the reads and writes of the driver table. */

#if MPICH_NUMVERSION < 40100000
typedef int adio_count;
#else
typedef MPI_Aint adio_count;
#endif

typedef void read_call(ADIO_File fd, void *buffer, adio_count count, MPI_Datatype type, int pointer,
                       ADIO_Offset offset, ADIO_Status *status, int *error_code);
typedef void write_call(ADIO_File fd, const void *buffer, adio_count count, MPI_Datatype type, int pointer,
                        ADIO_Offset offset, ADIO_Status *status, int *error_code);
typedef void iread_call(ADIO_File fd, void *buffer, adio_count count, MPI_Datatype type, int pointer,
                        ADIO_Offset offset, ADIO_Request *request, int *error_code);
typedef void iwrite_call(ADIO_File fd, const void *buffer, adio_count count, MPI_Datatype type, int pointer,
                         ADIO_Offset offset, ADIO_Request *request, int *error_code);

read_call driver_read_contiguous, driver_read_strided, driver_read_all;
write_call driver_write_contiguous, driver_write_strided, driver_write_all;
iread_call driver_iread_contiguous, driver_iread_strided, driver_iread_all;
iwrite_call driver_iwrite_contiguous, driver_iwrite_strided, driver_iwrite_all;
