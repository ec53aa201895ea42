/* Brings bytes through the servers: merged, and with several requests in flight. The client's read lock
 * covers it. */
#pragma once

#include "common/range.h"

#include <stddef.h>

struct client_file;

struct wanted {
    struct range range;
    char *memory;
    int server;
};

/* Starts out zeroed. */
struct fetch_list {
    struct wanted *items;
    size_t count;
};

/* May fetch what is listed so far. */
int fetch_add(struct client_file *file, struct fetch_list *list, struct wanted wanted);

/* Fetches all that is listed, unless `error` is set, which it passes on. Frees the list. */
int fetch_finish(struct client_file *file, struct fetch_list *list, int error);
