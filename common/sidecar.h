/* The hidden file that holds a mark where the file system has no extended attributes. Only common/mark.c
 * calls these, since it knows when a file may have one. `fd` is the marked file, and `text` comes from
 * `mark_format`. */
#pragma once

#include "common/mark.h"

/* -ENODATA if there is none, or if it was left behind by an earlier file of the same name. */
int sidecar_read(int fd, struct mark *mark);

/* -EEXIST if the file has one already. One that an earlier file has left behind is replaced. */
int sidecar_set(int fd, const char *text);

/* Changes it in one step, and syncs: whoever reads it meanwhile, or after a power cut, finds one text or the
 * other. */
int sidecar_change(int fd, const char *text);

/* Removes the file's sidecar from beside `path`, or with NULL from beside its present name. Succeeds if there
 * is none. */
int sidecar_remove(int fd, const char *path);
