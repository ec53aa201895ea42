/* A simulated user of one file: runs jobs that write and read it through the real client, flushes it, stages
 * it, moves it and deletes it, and checks every answer against the model. */
#pragma once

#include "common/settings.h"
#include "tests/world/model.h"

#include <limits.h>

#define ALL_CHANGES UINT64_MAX

struct client;

struct user {
    const struct settings *settings;
    int number;
    int nodes;
    int home_node; /* The only one that sees its file; or -1 for a file on /pfs. */
    bool writes_much;
    bool kills_ranks;

    char folder[64];
    char path[96];
    unsigned moves;
    bool has_moved_unseen; /* By the servers. Recovery finds a file after one such move, but not after two. */
    struct inode *inode;   /* NULL while there is no file. */
    struct model model;
    bool is_secured;      /* It was closed with two copies, and has not been opened for writing since. */
    uint64_t has_rank_on; /* A bit for each node of the job that did that. */
};

/* Takes some steps, until the servers die. The thread of the director's process. */
void user_work(void *user);

/* Moves the file or its folder without the guard, unless that has happened before. */
void user_move_unseen(struct user *user);

/* Calls `body` in a new process on that node, if that can connect to the servers. Returns whether it
 * got to its end. */

bool run_tool(const struct settings *settings, int node, void (*body)(struct client *client, void *arg),
              void *arg);
