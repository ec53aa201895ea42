/* What follows the servers' end: recoveries, which are killed and meet faults of their own while the user
 * moves and deletes files, and then the check of every file. */
#pragma once

#include "tests/world/user.h"

struct aftermath {
    const struct settings *settings;
    struct user *users;
    size_t user_count;
    int nodes;
    int lost_node;              /* Or -1. */
    bool is_loss_silent;        /* The servers have had to find it out. */
    bool has_named_loss;        /* To a recovery. */
    bool has_told_of_loss;      /* A later recovery then has nothing to do, and succeeds. */
    void (*make_trouble)(void); /* Starts a fault of some disk. */
};

void aftermath_run(struct aftermath *aftermath);

/* Fails unless each file is whole and unmarked. `claim` says who took them for that. */
void require_all_whole(const struct aftermath *aftermath, const char *claim);
