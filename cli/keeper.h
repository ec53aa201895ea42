/* The keeper: a process in a session of its own, which is the parent of the servers' launcher.
 *
 * It shields the servers from the terminal's signals, flushes before the job's time limit, and stops them if
 * its owner, the process that started it, dies without having released it. It exits when they have, with
 * status 0 if they flushed everything. */
#pragma once

#include "common/settings.h"

#include <sys/types.h>

struct keeper {
    pid_t pid;
    int line; /* The owner's end of a socket to it. */
};

/* `launcher` is shell words, perhaps none. The servers print to `output`. The keeper holds `lock` open while
 * it lives, and then removes the file `log` if that is empty. */
struct keeper_orders {
    const struct settings *settings;
    const char *launcher;
    const char *server;
    const char *log;
    int output;
    int lock;
};

int keeper_start(const struct keeper_orders *orders, struct keeper *keeper);

/* Should the owner die, the servers stay until `program` has gone too. */
void keeper_serve(const struct keeper *keeper, pid_t program);

/* Lets the servers outlive the owner. */
void keeper_release(struct keeper *keeper);

/* Has it stop the servers if they still run, and waits for it. Returns whether they ended well. */
bool keeper_finish(struct keeper *keeper);

/* False for a zombie too. */
bool process_lives(pid_t pid);
