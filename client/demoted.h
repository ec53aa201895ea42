/* A demoted file is read and written on the disk. Each of these first waits for the flush that the demotion
 * has begun. */
#pragma once

#include "client/client.h"

int demoted_write(struct client_file *file, const struct piece *pieces, size_t count);
int demoted_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done);
int demoted_size(struct client_file *file, uint64_t *size);
int demoted_resize(struct client_file *file, uint64_t size, bool grow_only);
int demoted_sync(struct client_file *file);

/* Whether the kernel vouches that no process on this node has the file open or mapped, but through `fd`. */
bool is_sole_descriptor(int fd);
