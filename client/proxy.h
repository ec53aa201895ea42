/* What a bridge needs of the client that acts for a remote process, beyond client.h. */
#pragma once

#include "client/client.h"
#include "client/link.h"

/* Gives the client's link, for the calls that the bridge passes on as they are. */
struct link *proxy_link(struct client *client);

void proxy_adopt_settings(struct client *client, const struct remote_settings_message *settings);

/* What the remote process is to tell its user, for the caller to free; or NULL. */
char *proxy_take_words(struct client *client);

/* Gives the flags of the file's slot. */
uint32_t proxy_flags(const struct client_file *file);

/* Frees a file that the remote process has left open. To the server it was never closed. */
void proxy_forget(struct client_file *file);
