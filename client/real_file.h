/* The file on disk behind a cached one. The process opens it itself, so its own permissions apply, and it
 * examines the file for its server. */
#pragma once

#include "client/state.h"

/* Opens or creates it for a leader, and returns a descriptor or -errno. Sets `*is_new` only where it knows
 * that it has created the file. */
int real_file_open(struct client *client, const struct open_request *request, bool *is_new);

/* Sets `*is_marked` if the file has this run's mark. Another run's mark gives -EBUSY. Errors are explained.
 */
int real_file_check_mark(const struct client_file *file, const char *path, uint32_t *is_marked);

/* For these two, `file->fd` may be the error of the open, which they then explain and return. */
int real_file_examine(const struct client_file *file, struct file_facts *facts);

/* Fills in the message's `facts` and `is_marked`, and gives the file's present path. -ERR_NOT_CACHEABLE if it
 * is not a regular file, or if that path is too long. */
int real_file_describe(const struct client_file *file, struct open_message *message, char path[PATH_MAX]);
