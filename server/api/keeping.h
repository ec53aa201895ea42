/* A program that deletes checkpoint N-1 after closing N must not be left with neither on disk. So while
 * closed files are still only in the cache, a deleted file keeps a hidden name: see common/kept.h. */
#pragma once

#include "common/file_key.h"
#include "server/runtime/server.h"

/* Looks at the state folder, so it comes before the server takes requests. */
void keeping_start(struct server *server);

/* The file is about to lose its last name. Keeps its bytes if newer files are not on disk yet. Waits for the
 * file's own file system, but only briefly for the state folder's. */
void keep_file(struct server *server, int fd, const struct file_facts *facts);
bool is_kept(const struct server *server, const struct file_key *key);

/* Waits until no note is being written or removed. The run's end then deals with what is still kept. */
void keeping_stop(struct server *server);
