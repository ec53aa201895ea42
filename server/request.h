/* Requests, from clients and from servers alike. Each runs as a task, in the handler that messages.def names.
 * A handler returns 0 or an explained -errno, and that is the reply. */
#pragma once

#include "protocol/wire.h"
#include "server/task.h"

struct server;
struct session;
struct connection;

/* One allocation. On the wire, it is the header and the body. */
struct packet {
    struct packet *prev, *next;
    int peer;                 /* That it came from, or goes to. */
    int transfer;             /* Its MPI request. */
    int fds[MAX_DESCRIPTORS]; /* Lent to a reply. */
    int fd_count;
    size_t sent;
    struct wire_header header;
    _Alignas(8) char body[];
};

struct packet *packet_make(enum message_type type, size_t length);

struct request {
    struct server *server;
    struct connection *connection; /* NULL for a server's. */
    struct session *session;
    int peer;
    int fd; /* That came with it, or -1. It is closed afterwards, unless the handler takes it. */
    struct packet *packet;
    const char *tail; /* Aligned to 8, and followed by a zero. */
    size_t tail_length;
    struct packet *reply;
};

#define MESSAGE(name, rules, ...)                                                                            \
    int on_##name(struct request *request, const struct name##_message *message);
#include "protocol/messages.def"
#undef MESSAGE

/* Gives the reply a body of this length, to be filled in. */
void *reply_room(struct request *request, size_t length);

/* Returns 0. */
int reply_with(struct request *request, const void *bytes, size_t length);
/* Lends the reply a descriptor. Returns 0. */
int reply_with_descriptor(struct request *request, int fd);

/* Starts the task for a request whose header has been checked. Takes the packet and the descriptor. */
void request_start(const struct request *request);

/* A packet from a server: a request or a reply. */
void request_from_peer(struct server *server, struct packet *packet);

struct peer_message {
    enum message_type type;
    const void *fields;
    const void *tail;
    size_t tail_length;
};

#define TO_PEER(name, ...)                                                                                   \
    ((struct peer_message){.type = MESSAGE_##name, .fields = &(struct name##_message){__VA_ARGS__}})

static inline struct peer_message with_tail(struct peer_message message, const void *tail, size_t length)
{
    message.tail = tail;
    message.tail_length = length;
    return message;
}

/* Waits for the answer of a server, which may be this one. On success `*reply`, unless that is NULL, is the
 * caller's to free. */
int peer_call(struct server *server, int to, struct peer_message message, struct packet **reply);

/* The same, for an answer that is one struct. */
int peer_ask(struct server *server, int to, struct peer_message message, void *answer, size_t size);

/* Does not wait. Messages to one server begin there in the order they were posted. */
void peer_post(struct server *server, int to, struct peer_message message);

/* Calls all servers side by side, and waits. Returns their replies by rank, errors too, for `replies_free`.
 */
struct packet **peer_call_all(struct server *server, struct peer_message message);
void replies_free(const struct server *server, struct packet **replies);

/* Passes the request on as it is, and makes the answer its reply. Waits. */
int request_forward(struct request *request, int to);
