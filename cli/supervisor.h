/* The supervisor: a process in a session of its own, which is the parent of the servers' launcher.
 *
 * It shields the servers from the terminal's signals, flushes before the job's time limit, and stops them if
 * its owner, the process that started it, dies without having released it. It exits when they have, with
 * status 0 if they flushed everything. */
#pragma once

#include "common/settings.h"

#include <sys/types.h>

struct supervisor {
    pid_t pid;
    int line; /* The owner's end of a socket to it. */
};

/* `launcher` is shell words, perhaps none. The servers print to `output`. The supervisor holds `lock` open
 * while it lives, and then removes the file `log` if that is empty. */
struct supervisor_options {
    const struct settings *settings;
    const char *launcher;
    const char *server;
    const char *log;
    int output;
    int lock;
};

int supervisor_start(const struct supervisor_options *options, struct supervisor *supervisor);

/* Should the owner die, the servers stay until `program` has gone too. */
void supervisor_serve(const struct supervisor *supervisor, pid_t program);

/* Lets the servers outlive the owner. */
void supervisor_release(struct supervisor *supervisor);

/* Has the supervisor stop the servers if they still run, and waits for it. Returns whether they ended
 * well. */
bool supervisor_finish(struct supervisor *supervisor);

/* Whether the process exists and is no zombie. */
bool process_lives(pid_t pid);

/* Whether it has ended, and not well. This neither waits nor replaces `supervisor_finish`. */
bool supervisor_has_failed(const struct supervisor *supervisor);
