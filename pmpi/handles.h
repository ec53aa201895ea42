/* The handles of cached files. Each is the MPI's own handle of an empty file, a placeholder, so that its
 * error handlers and its Fortran form need nothing of ours. Thread-safe. */
#pragma once

#include "pmpi/file.h"

/* NULL if the handle is not a cached file's. Takes no lock. */
struct cached_handle *handle_find(MPI_File handle);

/* Sets `cached->handle`, with the error handler that a new file gets. Returns an error. */
int handle_bind(struct cached_handle *cached);
void handle_unbind(struct cached_handle *cached);

/* As `native_raise`, for an error that has no file. */
int raise_without_file(int error_code);
