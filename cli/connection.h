/* The tool's link to the instance. */
#pragma once

#include "client/client.h"

#include <jansson.h>

/* Connects at once or not at all, as a tool. -ECONNREFUSED is explained: which instance, and how to start it.
 */
int connect_to_instance(const struct settings *settings, struct client **client);

/* The same for a caller that expects -ECONNREFUSED, and spares the explanation. */
int try_instance(const struct settings *settings, struct client **client);

/* Calls `client_status`, and parses the text. The caller releases the result. */
int fetch_status(struct client *client, bool files, json_t **status);
