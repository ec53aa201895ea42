/* Where a file system is not coherent (common/file_system.h), a node may remember a file as it was before
 * another changed it: its view is stale. Whoever changes a file tells all servers, before anybody may rely on
 * the disk. A server renews its node's view when a process there next needs the file. */
#pragma once

#include "server/runtime/request.h"

/* Both wait, unless the file system is coherent or all servers are on one node. In `stale_tell_of_bytes`, the
 * server `writer` has changed the disk's copy, which had `old_size` bytes. In `stale_tell_of_name`, the file
 * has lost the name whose hash is `name`. */
void stale_tell_of_bytes(struct server *server, const struct file_key *key, uint64_t file,
                         struct traits traits, int writer, uint64_t old_size);
void stale_tell_of_name(struct server *server, const struct file_facts *facts, uint64_t name);

HANDLER(stale);

/* Renews this node's view of the file `fd`. Waits, perhaps for a second. */
void view_renew(struct server *server, const struct file_key *key, int fd, uint64_t lane);
