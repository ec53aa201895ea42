/* Has another server read parts of files into its own cache. */
#pragma once

#include "client/client.h"

/* The most bytes in the list of tasks of one call. */
#define STAGE_LIST_MAX ((size_t)512 << 10)

/* The server runs `univistor put --orders`, with `list` as its input; see cli/stager.h. Returns when that
 * has ended. The explanation of a failure is what it printed. */
int client_stage_on(struct client *client, int server, const char *list, size_t length);
