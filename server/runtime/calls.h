/* Requests from one server to another, which may be itself. Each carries the sender's clock, and raises the
 * receiver's to it. */
#pragma once

#include "server/runtime/request.h"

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

void calls_start(struct server *server);

/* Takes a packet from another server: a request or a reply. */
void calls_receive(struct server *server, struct packet *packet);

/* `calls_are_pending` says whether any call is waiting for its reply. `calls_message_count` counts the
 * messages, other than pings, that have gone to and come from other servers. */
bool calls_are_pending(const struct server *server);
uint64_t calls_message_count(const struct server *server);

/* Waits for the answer. On success `*reply`, unless that is NULL, is the caller's to free. */
int peer_call(struct server *server, int to, struct peer_message message, struct packet **reply);

/* The same, for an answer that is one struct. */
int peer_ask(struct server *server, int to, struct peer_message message, void *answer, size_t size);

/* Does not wait. Messages to one server begin there in the order they were posted. */
void peer_post(struct server *server, int to, struct peer_message message);

/* Calls all servers side by side, and waits. Returns their replies by rank, errors too, for `replies_free`.
 */
struct packet **peer_call_all(struct server *server, struct peer_message message);
void replies_free(const struct server *server, struct packet **replies);

/* Frees the replies, and makes one error of all of theirs. */
int replies_result(const struct server *server, struct packet **replies);

/* Receives the bytes that come apart from the reply to a `fetch`, if any do. Waits. */
void peer_receive_shipment(struct server *server, int from, int tag, const struct packet *reply, char *into,
                           size_t room);

/* The request as a message, to be passed on as it is. */
struct peer_message request_as_message(const struct request *request);

/* Passes the request on, and makes the answer its reply. Waits. */
int request_forward(struct request *request, int to);
