/* An instance's folder on a node: RUN_DIR/univistor-UID-NAME, private to its user. It holds, for the Nth
 * server of the node, "serverN.socket" and "serverN.lock", and what store/ keeps. */
#pragma once

#include "common/settings.h"

#include <stdbool.h>
#include <stddef.h>

/* Finds the folder, and writes its path to PATH_MAX bytes. If another user took the name, the next of
 * "univistor-UID~1-NAME", "~2" and so on serves. Without `create`, -ENOENT if there is none. */
int instance_folder(const struct settings *settings, bool create, char *path);

/* Whether an entry of the run folder has the name of one of this user's instances. */
bool instance_folder_name_is_ours(const char *name);

/* Both return a blocking stream socket or -errno. `instance_listen` replaces the socket of a dead server, so
 * hold the lock first. `instance_connect` gives -ENOENT or -ECONNREFUSED if no server listens,
 * and -EPERM if another user's does. */
int instance_listen(const char *folder, int local_index);
int instance_connect(const char *folder, int local_index);

/* Whether the process at the other end of a Unix socket has our user id. Gives its pid too. */
bool socket_peer_is_us(int socket, int *pid);
