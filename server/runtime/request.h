/* Requests, from clients and from servers alike. Each runs as a task, in the handler that messages.def names.
 * A handler returns 0 or an explained error, and that is the reply. */
#pragma once

#include "server/runtime/packet.h"
#include "server/runtime/server.h"

struct session;
struct connection;

struct request {
    struct server *server;
    struct connection *connection; /* NULL if the request came from a server. */
    struct session *session;
    int peer;
    /* The descriptor that came with it, or -1. It is closed afterwards, unless the handler takes it. */
    int fd;
    uint64_t lane; /* The lane in which `fd` is closed. */
    struct packet *packet;
    const char *tail; /* Aligned to 8, and followed by a zero. */
    size_t tail_length;
    struct packet *reply;

    /* Sends the reply to whoever asked, and takes it over. */
    void (*respond)(struct request *request, struct packet *reply);
};

/* Declares the handler of a message. */
#define HANDLER(name) int on_##name(struct request *request, const struct name##_message *message)

/* Gives the reply a body of this length, to be filled in. */
void *reply_room(struct request *request, size_t length);

/* Makes a copy of the bytes the reply's body. Returns 0, for a handler to return. */
int reply_with(struct request *request, const void *bytes, size_t length);
/* Lends the reply a descriptor. Returns 0. */
int reply_with_descriptor(struct request *request, int fd);

/* The second text of a tail that has two, with a zero between them; NULL if it has only one. */
const char *request_second_text(const struct request *request);

/* Starts the task for a request whose header has been checked. Takes the packet and the descriptor. */
void request_start(const struct request *request);

/* The same in the calling task, for one without a descriptor. Returns the reply. */
struct packet *request_carry_out(struct request *request);

/* Explains that the servers are stopping, and returns -EIO. */
int refuse_when_stopping(void);
