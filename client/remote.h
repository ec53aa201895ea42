/* The calls of client.h for a process on a node without a server. It opens the real file itself, and a bridge
 * does the rest for it, as a client on a server's node. Its files have no slots. */
#pragma once

#include "client/fresh.h"
#include "client/state.h"
#include "protocol/remote.h"

/* Connects to this node's server, whose instance has `folder`. If that is NULL, or no server listens there,
 * connects to one of the instance's bridges instead, and gives -ENOENT if it has none. `servers` gets the
 * servers' settings. */
int connect_here_or_remote(struct link *link, const struct settings *settings, const struct keeper *keeper,
                           const char *folder, const struct hello_message *hello, struct settings *servers);

/* Comes before the first open. */
int remote_attach(struct client *client);

/* Both have the bridge open the file that `file->fd` is. */
int remote_lead(struct client_file *file, const struct open_request *request);
int remote_join(struct client_file *file);

int remote_write(struct client_file *file, const struct piece *pieces, size_t count);
int remote_append(struct client_file *file, struct piece *pieces, size_t count);
int remote_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done);

/* `value` may be NULL. */
int remote_call(struct client_file *file, enum remote_call call, uint64_t clock, uint64_t *value);

/* As `client_catch_up`. No server knows what this node remembers, so it compares its view with the bridge's.
 */
int remote_catch_up(struct client *client, int fd, const struct looking *looking);
