/* Calls from a process to its server. Thread-safe: a call that waits holds up no other thread, since each
 * takes a connection of its own. The server sees the process die when its last connection closes. */
#pragma once

#include "client/keeper.h"
#include "protocol/wire.h"

#include <pthread.h>
#include <stdatomic.h>

struct channel {
    int socket;
    bool broken;
    uint32_t start; /* What has been received and not yet read. So a short reply costs one system call. */
    uint32_t end;
    char input[1024];
    struct channel *next;
};

struct link {
    const struct keeper *keeper;
    char *folder;
    struct hello_reply server;
    atomic_uint calls; /* That are under way. */
    pthread_mutex_t lock;
    struct channel *idle;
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
 * ends with a zero and which the caller frees. */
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
void link_close(struct link *link);

/* Errors are explained. `answer` may be NULL. */
int link_call(struct link *link, struct call call, struct answer *answer);

/* For a message that is WITH_FILE: sends `fd` along if `at_once`, or if the server asks for it. */
int link_call_about(struct link *link, struct call call, int fd, bool at_once, struct answer *answer);

/* Does not wait for a reply. */
int link_post(struct link *link, struct call call);

/* For several requests in flight at once. A channel on which a reply is left unread must be marked broken. */
int link_acquire(struct link *link, struct channel **channel);
void link_release(struct link *link, struct channel *channel);
int channel_send(struct channel *channel, struct call call, uint64_t tag);
/* Reads a reply's header. If its status is an error, also reads the explanation, and returns the error. */
int channel_await(struct channel *channel, struct wire_header *header, int *fds);
int channel_read(struct channel *channel, void *into, size_t length);

/* Explains that the server is gone. Returns -EIO. */
int link_lost(void);
