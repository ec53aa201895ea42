/* Reads a file from start to end through the cache, which flushes nothing. */
#pragma once

#include "client/client.h"

#define READER_BLOCK ((size_t)4 << 20)

/* Gets each block in turn. Returns 0 to go on, 1 to stop, or -errno. */
typedef int (*block_visitor)(const char *bytes, size_t length, uint64_t offset, void *arg);

int read_through_cache(struct client *client, const struct settings *settings, const char *path,
                       block_visitor visit, void *arg);

/* As `client_act`, for a path. A file that another instance holds is refused. */
int act_on_path(struct client *client, const char *path, enum file_action action, struct cached_file *state);
