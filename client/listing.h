/* The cached files of the whole instance. Far cheaper than the status, and exact for names of any bytes. */
#pragma once

#include "client/client.h"

struct listed_file {
    const char *path;
    const char *state; /* As in the status. */
    uint64_t size;
    uint64_t dirty;
    uint64_t bytes[TIER_COUNT];
};

struct listing {
    struct listed_file *files; /* Sorted by path. Deleted files are left out. */
    size_t count;
    char *storage; /* The memory that the texts lie in. */
};

int client_list(struct client *client, struct listing *listing);
void listing_free(struct listing *listing);
