/* The guard's slow path: one call's dealings with the server.
 *
 * A visit has its own connection, and closes it at its end. So the guard holds no descriptor that the
 * program could close or reuse, and no lock that a fork could copy. It is safe in a signal handler. */
#pragma once

#include "client/client.h"
#include "common/mark.h"
#include "preload/guard/probe.h"
#include "preload/settings.h"

#include <sys/stat.h>

struct visit {
    struct client *client;
    bool tried; /* A connection has been tried. */
    int saved_errno;
    int cancel_state;
    uint64_t blocked_signals;
    struct visit *interrupted; /* If a signal handler makes this visit, the one that it has interrupted. */
};

/* False if the call is to go straight through: this is the server or the tool, or the guard's own call. */
bool visit_begin(struct visit *visit);

/* Restores errno. */
void visit_end(struct visit *visit);

/* Connects at first use. NULL if this process's instance does not run on this node. */
struct client *visit_client(struct visit *visit);

enum holder {
    HELD_BY_NOBODY, /* The disk has all of it. */
    HELD_BY_US,     /* `visit_client` is connected. */
    HELD_BY_OTHERS, /* Another instance, or a dead run of ours. */
    HELD_UNKNOWN,   /* Its mark cannot be read; `error` says why. */
};

/* The file that a call is about. */
struct subject {
    int fd; /* O_PATH, since closing any other kind drops the program's fcntl locks. -1 unless a regular file.
             */
    struct stat status; /* Zeros if there is nothing. */
    enum holder holder;
    int error;
    bool was_stale; /* The path has at first led to another file. */
    struct mark mark;
};

void subject_find(struct visit *visit, struct place place, struct subject *subject);

/* Whether the path has come to mean something else. The cache may then have dropped the subject's bytes. */
bool subject_is_outdated(const struct subject *subject, struct place place);
void subject_close(struct subject *subject);

/* Does `action` to a file that we hold. Refuses one that others hold. Any failure is told to the user, who
 * would not guess its cause from an errno. `state` may be NULL. */
int subject_act(struct visit *visit, struct subject *subject, const char *path, enum file_action action,
                uint64_t argument, struct cached_file *state);

/* A file without a mark is about to be changed: drops any copy that the cache has. Keeps errno. */
void visit_to_drop_copy(struct place place);
void subject_drop_copy(struct visit *visit, const struct subject *subject);

bool subject_is_writable(struct visit *visit, const struct subject *subject);
