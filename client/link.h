/* Calls from a process to its server, or to a bridge. Thread-safe: a call that waits holds up no other
 * thread, since each takes a connection of its own. The server sees the process die when its last connection
 * closes. */
#pragma once

#include "client/keeper.h"
#include "protocol/sealed.h"
#include "protocol/wire.h"

#include <pthread.h>
#include <stdatomic.h>

struct channel {
    int socket;
    bool broken;
    bool is_forged; /* By a frame that failed its check. */
    uint32_t start; /* What has been received and not yet read. So a short reply costs one system call. */
    uint32_t end;
    char input[1024];
    struct sealed *sealed; /* NULL unless it leads to a bridge. */
    struct channel *next;
    struct channel *next_open;
};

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
    atomic_uint calls; /* That are under way. */
    /* A connection to the bridge has broken. Nobody knows how much of its last write has arrived, so no other
     * connection may close a file. */
    atomic_bool is_broken;
    pthread_mutex_t lock;
    struct channel *idle;
    struct channel *_Atomic open; /* The idle ones too. */
};

/* A request. `fd`, unless it is NULL, is sent along. */
struct call {
    enum message_type type;
    const void *fields;
    const void *tail;
    size_t tail_length;
    const int *fd;
};

#define CALL(name, ...)                                                                                      \
    ((struct call){.type = MESSAGE_##name, .fields = &(struct name##_message){__VA_ARGS__}})

/* Where a reply goes: its first `size` bytes to `fields`, and if `wants_tail` the rest to a new `tail`, which
 * ends with a zero and which the caller frees. Otherwise up to `tail_length` more go to the caller's own
 * `tail`. */
struct answer {
    void *fields;
    size_t size;
    bool wants_tail;
    void *tail;
    size_t tail_length;
    int *fds; /* NULL, or MAX_DESCRIPTORS places that hold -1. */
};

#define ANSWER(variable) (&(struct answer){.fields = &(variable), .size = sizeof(variable)})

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

/* For several requests in flight at once. A channel on which a reply is left unread must be marked broken. */
int link_acquire(struct link *link, struct channel **channel);
void link_release(struct link *link, struct channel *channel);
int channel_send(struct channel *channel, struct call call, uint64_t tag);
/* To a bridge only, in parts: `length` bytes of tail have to follow the call's own. */
int channel_begin(struct channel *channel, struct call call, size_t length, uint64_t tag);
int channel_put(struct channel *channel, const void *bytes, size_t length);
int channel_flush(struct channel *channel);
/* Reads a reply's header. If its status is an error, also reads the explanation, and returns the error. */
int channel_await(struct channel *channel, struct wire_header *header, int *fds);
int channel_read(struct channel *channel, void *into, size_t length);

/* Explain that the server is gone, or the way to the bridge. They return -EIO. */
int link_lost(void);
int link_lost_bridge(void);
