/* Reads parts of files into the cache of one server. */
#pragma once

#include "cli/progress.h"
#include "client/client.h"
#include "common/range.h"

#include <pthread.h>

struct stage_task {
    const char *path; /* Absolute. */
    struct range range;
};

/* What the threads of one `put` share. */
struct stage_tally {
    pthread_mutex_t lock;
    struct progress progress;
    uint64_t done;
    uint64_t total;
    const char *last_failed; /* Spares the user one complaint for each part of a file. */
    bool failed;
    bool hopeless; /* The cache is full or gone. */
};

/* Carries out the tasks at `client`'s own server, with a few threads. Failures are printed, and noted in
 * `tally`. */
void stage_here(struct client *client, const struct settings *settings, const struct stage_task *tasks,
                size_t count, struct stage_tally *tally);

/* The same on another server, which gets the tasks as a list of "START END PATH", each ended by a NUL. */
void stage_there(struct client *client, int server, const struct stage_task *tasks, size_t count,
                 struct stage_tally *tally);

/* Carries out such a list from standard input, through the node's server number `index` of `count`. Returns
 * the exit status. */
int stage_from_input(const struct settings *settings, uint32_t index, uint32_t count);
