/* The state and the internal calls of the ADIO driver. ROMIO holds its lock when it calls any of them. An
 * `error` is 0 or an explained -errno; an `error_code` is MPI's. */
#pragma once

#include "client/workflow.h"
#include "common/clock.h"
#include "romio-adio/pattern.h"

#include <adio.h>
#include <mpir_ext.h>

/* The settings that one open file has of its own. Plain data that rank 0 sends to the others. */
struct file_options {
    enum flush_mode flush;
    enum tier tier;
    enum consistency consistency;
    bool laminate;
};

/* One rank's part of an open file; ADIO's `fs_ptr`. */
struct open_file {
    struct client_file *cached;
    struct client_file *own; /* With collective_open=off, this rank's own open at the home server. */
    struct file_options options;
    int rank;
    int ranks;

    const struct pattern *view; /* Belongs to ADIO's `filetype`. */
    uint64_t position;          /* The individual pointer, in bytes of the view. */

    bool pointer_moved; /* This rank may have left the shared pointer off 0. */
    bool read_pointer;  /* It has read the shared pointer for the transfer that comes next. */
    int failure;        /* The error code of a call that could not return it. */
    bool warned;

    bool coupled;              /* Rank 0 has workflow locks. */
    struct file_claims claims; /* At rank 0. */
    bool wrote;
    uint64_t bytes_read;
};

static inline struct open_file *file_of(ADIO_File fd)
{
    return fd->fs_ptr;
}

/* errors.c */

/* These errors have no other use here, and stand for MPI classes that have no errno. */
enum { ERROR_NOT_SAME = -EBADE, ERROR_HINT_VALUE = -EDOM };

/* Collective. Gives every rank the error, and the explanation, of the lowest rank that has one. */
int agree(MPI_Comm comm, int error);

/* Programs seldom check what MPI-IO returns, so with `aloud` the explanation is printed too. */
int error_code_of(int error, bool aloud);

/* For an error of this rank alone, and for an agreed one. Each prints a file's first error only. */
int file_error(ADIO_File fd, int error);
int file_error_agreed(ADIO_File fd, int error);

/* link.c: the process's settings and its connection. */

/* NULL, with `error` set, if one is bad. */
const struct settings *link_settings(int *error);

/* Collective. Connects the ranks that are not yet. With no error and `linked` false, they fall back.
 * `coupled` says whether any has ENABLE_WORKFLOW. */
int link_establish(MPI_Comm comm, bool *linked, bool *coupled);

/* NULL if there is no connection. */
struct client *link_client(void);

/* Runs `action` late in MPI_Finalize, after the callbacks with which libraries close their files. */
void at_finalize(MPI_Comm_delete_attr_function *action, void *argument);

/* Counts the time since `start`, from `seconds_now`, as blocked. */
void blocked_end(double start, unsigned weight);

/* hints.c */

void driver_set_info(ADIO_File fd, MPI_Info info, int *error_code);

struct open_plan {
    struct settings settings;
    struct stripe_hints stripes;
    bool bypass; /* The include and exclude patterns keep the file out of the cache. */
};

/* Collective. Lays the file's patterns and hints over the settings. */
int hints_plan(ADIO_File fd, int rank, struct open_plan *plan);

/* Makes MPI_File_get_info show what is in force. */
void hints_report(ADIO_File fd);

/* Takes the driver's hints out of the file's info, and returns the striping hints as a new object. */
MPI_Info hints_withdraw(ADIO_File fd);

/* open.c and plain.c */

void driver_open(ADIO_File fd, int rank, int access_mode, int *error_code);
void driver_close(ADIO_File fd, int *error_code);
void driver_delete(const char *path, int *error_code);

/* Collective. Hands the file to the driver that ROMIO has for its file system. Returns an error code. */
int plain_open(ADIO_File fd, int rank, int access_mode);

/* view.c */

ADIO_Offset driver_seek(ADIO_File fd, ADIO_Offset offset, int whence, int *error_code);

/* transfer.c */

enum origin {
    AT_POINTER, /* The individual pointer, which moves. */
    AT_ETYPE,   /* `offset` counts the view's etypes. */
    AT_BYTE,    /* `offset` is a byte of the file, and the view is dense. */
};

struct access {
    bool writing;
    void *buffer;
    int count;
    MPI_Datatype type;
    enum origin origin;
    ADIO_Offset offset;
};

/* Carries out this rank's part of any read or write call. `done` gets the bytes moved. */
int transfer(ADIO_File fd, const struct access *access, uint64_t *done);

/* data_calls.c: the reads and writes of the driver table. */

typedef void read_call(ADIO_File fd, void *buffer, int count, MPI_Datatype type, int pointer,
                       ADIO_Offset offset, ADIO_Status *status, int *error_code);
typedef void write_call(ADIO_File fd, const void *buffer, int count, MPI_Datatype type, int pointer,
                        ADIO_Offset offset, ADIO_Status *status, int *error_code);
typedef void iread_call(ADIO_File fd, void *buffer, int count, MPI_Datatype type, int pointer,
                        ADIO_Offset offset, ADIO_Request *request, int *error_code);
typedef void iwrite_call(ADIO_File fd, const void *buffer, int count, MPI_Datatype type, int pointer,
                         ADIO_Offset offset, ADIO_Request *request, int *error_code);

read_call driver_read_contiguous, driver_read_strided, driver_read_all;
write_call driver_write_contiguous, driver_write_strided, driver_write_all;
iread_call driver_iread_contiguous, driver_iread_strided, driver_iread_all;
iwrite_call driver_iwrite_contiguous, driver_iwrite_strided, driver_iwrite_all;
