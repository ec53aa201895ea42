/* Calls from a process to its server, or to a bridge. Thread-safe: a call that waits holds up no other
 * thread, since each takes a connection of its own. The server sees the process die when its last connection
 * closes. */
#pragma once

#include "client/channel.h"
#include "client/keeper.h"

#include <pthread.h>
#include <stdatomic.h>

struct bridge {
    union bridge_address address;
    unsigned char secret[SECRET_BYTES];
    double timeout; /* As the setting `peer_timeout`. */
};

struct link {
    const struct keeper *keeper;
    char *folder; /* NULL if it leads to a bridge. */
    struct bridge bridge;
    struct hello_reply server;
    atomic_uint calls; /* How many calls are under way. */
    /* A connection to the bridge has broken. Nobody knows how much of its last write has arrived, so no other
     * connection may close a file. */
    atomic_bool is_broken;
    pthread_mutex_t lock;
    struct channel *idle;
    struct channel *_Atomic open; /* This lists all channels, idle or in use. */
};

/* Connects to the node's server that `hello` leads to, and gives that server's settings. `keeper` may be
 * NULL. */
int link_open(struct link *link, const struct keeper *keeper, const char *folder,
              const struct hello_message *hello, struct settings *settings);
/* The same through a bridge. -EACCES if that does not take the secret. */
int link_open_remote(struct link *link, const struct keeper *keeper, const struct bridge *bridge,
                     const struct hello_message *hello, struct settings *settings);
void link_close(struct link *link);

static inline bool link_is_remote(const struct link *link)
{
    return link->bridge.address.any.sa_family != AF_UNSPEC;
}

/* Returns when the other side has ended. */
void link_await_end(struct link *link);

/* Breaks all connections, also those that other threads wait on. */
void link_cut(struct link *link);

/* Errors are explained. `answer` may be NULL. */
int link_call(struct link *link, struct call call, struct answer *answer);

/* For a message that is WITH_FILE: sends `fd` along if `at_once`, or if the server asks for it. */
int link_call_about(struct link *link, struct call call, int fd, bool at_once, struct answer *answer);

/* To a bridge: adds the path of `fd` to the tail. */
int link_call_with_path(struct link *link, struct call call, int fd, struct answer *answer);

/* Does not wait for a reply. */
int link_post(struct link *link, struct call call);

/* These lend a channel to a caller that keeps several requests in flight. A channel on which a reply is left
 * unread must be marked broken. */
int link_acquire(struct link *link, struct channel **channel);
void link_release(struct link *link, struct channel *channel);
