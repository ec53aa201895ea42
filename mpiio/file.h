/* MPI-IO on a cached file, over the public interface of MPI 3.1: what romio-adio/ and pmpi/ share. The fronts
 * check the arguments. Threads may transfer at once, and no lock is held across a collective call. Unless it
 * says otherwise, a call returns an error code. */
#pragma once

#include "client/workflow.h"
#include "mpiio/errors.h"
#include "mpiio/hints.h"
#include "mpiio/pattern.h"

#include <pthread.h>
#include <stdatomic.h>

struct view {
    int64_t displacement;
    MPI_Datatype etype; /* Both are the file's own copies. */
    MPI_Datatype filetype;
    int64_t etype_size;
    const struct pattern *pattern; /* Belongs to `filetype`. */
};

/* One rank's part of an open file. */
struct open_file {
    struct team team; /* The front sets the first three, and keeps them valid until the close. */
    const char *path;
    int mode; /* MPI_MODE_RDWR and the like. */

    struct client_file *cached;
    struct client_file *own; /* With collective_open=off, this rank's own open at the home server. */
    struct file_options options;
    struct view view;
    _Atomic uint64_t position; /* The individual pointer, in bytes of the view. */
    atomic_bool moved_pointer; /* This rank may have left the shared pointer off 0. */
    bool is_atomic;
    pthread_mutex_t turn; /* Keeps other threads out of a transfer in atomic mode. */
    atomic_bool warned;

    bool coupled;              /* Rank 0 has workflow locks. */
    struct file_claims claims; /* At rank 0. */
    atomic_bool wrote;
    _Atomic uint64_t bytes_read;
};

/* errors.c: for an error of this rank alone, and for an agreed one. Each prints a file's first error only. */

int file_error(struct open_file *file, int error);
int file_error_agreed(struct open_file *file, int error);

/* open.c */

/* Collective. On success, `cached` is NULL if the file is left to the MPI's own I/O. The disk then has all of
 * it. `info` may be MPI_INFO_NULL. */
int file_open(struct open_file *file, MPI_Info info);

/* Collective. */
int file_close(struct open_file *file);

int file_delete(const char *path);

/* control.c */

int file_size(struct open_file *file, int64_t *size);

/* One rank calls it. Returns an error. */
int file_resize_alone(struct open_file *file, int64_t size, bool grow_only);

/* Collective. The ranks must have met, so that their earlier writes come first. */
int file_resize(struct open_file *file, int64_t size, bool grow_only);

/* Collective, but the ranks meet only where they must, or if they are `told_to_meet`. */
int file_sync(struct open_file *file, bool told_to_meet);

/* The shared pointer counts whatever the front likes. */
int file_pointer_add(struct open_file *file, int64_t amount, int64_t *before);
int file_pointer_set(struct open_file *file, int64_t value);

/* view.c */

struct view byte_view(void);

/* Makes a view, to be given to `view_adopt` or `view_clear`. */
int view_make(const struct open_file *file, int64_t displacement, MPI_Datatype etype, MPI_Datatype filetype,
              struct view *view);
void view_clear(struct view *view);

/* Also puts the individual pointer at 0. */
void view_adopt(struct open_file *file, const struct view *view);

/* An offset counts etypes, and a position bytes, of the view. A position is at most INT64_MAX. */
uint64_t view_position(const struct view *view, int64_t offset);
int64_t view_offset(const struct view *view, uint64_t position);

/* The byte of the file at that position. */
int64_t view_byte(const struct view *view, uint64_t position);

/* The offset of the end of the file. */
int file_end(struct open_file *file, int64_t *offset);

/* transfer.c */

struct access {
    bool writing;
    bool is_external32;
    bool at_pointer;   /* It starts at the individual pointer, which moves; */
    uint64_t position; /* or else here. */
    void *buffer;
    MPI_Count count;
    MPI_Datatype type;
};

/* Carries out this rank's part of any read or write call. `done` gets the bytes moved. Returns an error. */
int transfer(struct open_file *file, const struct access *access, uint64_t *done);

/* forms.c: the forms of read and write. An `access` of no items takes part with no data. */

/* Whether a collective call has the ranks meet. `told_not_to` is ROMIO's hint that turns its own meeting off.
 */
bool ranks_meet(const struct open_file *file, bool told_not_to);

/* Collective if the ranks `meet`. */
int transfer_blocking(struct open_file *file, const struct access *access, bool meet, MPI_Status *status);

/* Always makes a request. */
int transfer_nonblocking(struct open_file *file, const struct access *access, bool meet,
                         MPI_Request *request);
