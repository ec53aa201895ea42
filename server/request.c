#include "server/request.h"

#include "server/server.h"

/* A call that waits for its reply. */
struct call {
    uint64_t tag;
    struct packet *reply;
    struct event answered;
    UT_hash_handle hh;
};

struct packet *packet_make(enum message_type type, size_t length)
{
    struct packet *packet = must_have(malloc(sizeof *packet + length + 1));

    *packet = (struct packet){.header = wire_header_make(type, 0, length)};
    packet->body[length] = '\0';
    return packet;
}

void *reply_room(struct request *request, size_t length)
{
    free(request->reply);
    request->reply = packet_make(request->packet->header.type, length);
    return request->reply->body;
}

int reply_with(struct request *request, const void *bytes, size_t length)
{
    void *room = reply_room(request, length);

    if (length > 0)
        memcpy(room, bytes, length);
    return 0;
}

int reply_with_descriptor(struct request *request, int fd)
{
    if (!request->reply)
        reply_room(request, 0);
    request->reply->fds[request->reply->fd_count++] = fd;
    return 0;
}

static int dispatch(struct request *request)
{
    const struct wire_header *header = &request->packet->header;
    const void *fields = request->packet->body;

    request->tail = request->packet->body + wire_fields_size(header->type);
    request->tail_length = header->length - wire_fields_size(header->type);
    if (request->connection && (header->type == MESSAGE_hello) == (request->session != NULL))
        return explain(-EPROTO, "a connection begins with one hello");
    if (wire_goes_home(header->type)) {
        int home = file_home(*(const uint64_t *)fields);
        if (home >= request->server->count)
            return -EBADF;
        if (home != request->server->rank)
            return request_forward(request, home);
    }
    switch ((enum message_type)header->type) {
#define MESSAGE(name, rules, ...)                                                                            \
    case MESSAGE_##name:                                                                                     \
        return on_##name(request, fields);
#include "protocol/messages.def"
#undef MESSAGE
    default:
        return -EBADMSG;
    }
}

/* Frees the request's packet, and returns the reply. */
static struct packet *carry_out(struct request *request)
{
    struct packet *packet = request->packet;
    int status = dispatch(request);

    if (status < 0) {
        const char *why = explanation(status);
        reply_with(request, why, strlen(why));
    } else if (!request->reply) {
        reply_room(request, 0);
    }
    request->reply->header.is_reply = true;
    request->reply->header.status = status;
    request->reply->header.tag = packet->header.tag;
    free(packet);
    return request->reply;
}

static void serve(void *arg)
{
    struct request *request = arg;
    struct packet *reply = carry_out(request);

    if (request->connection)
        connection_finish_request(request, reply);
    else if (reply->header.tag)
        peers_send(request->server, request->peer, reply);
    else
        free(reply);
    if (request->fd >= 0)
        close(request->fd);
    free(request);
}

void request_start(const struct request *request)
{
    task_start(serve, must_copy(request, sizeof *request));
}

void request_from_peer(struct server *server, struct packet *packet)
{
    struct call *call = NULL;

    if (!packet->header.is_reply) {
        must(wire_check_request(&packet->header, FROM_PEER));
        request_start(&(struct request){.server = server, .peer = packet->peer, .fd = -1, .packet = packet});
        return;
    }
    HASH_FIND(hh, server->calls, &packet->header.tag, sizeof call->tag, call);
    if (!call)
        fatal(-EPROTO);
    HASH_DEL(server->calls, call);
    call->reply = packet;
    event_set(&call->answered);
}

static struct packet *pack(const struct server *server, struct peer_message message)
{
    size_t size = wire_fields_size(message.type);
    struct packet *packet = packet_make(message.type, size + message.tail_length);

    packet->peer = server->rank;
    memcpy(packet->body, message.fields, size);
    if (message.tail_length > 0)
        memcpy(packet->body + size, message.tail, message.tail_length);
    return packet;
}

static struct packet *exchange(struct server *server, int to, struct peer_message message)
{
    struct packet *packet = pack(server, message);

    if (to == server->rank)
        return carry_out(&(struct request){.server = server, .peer = to, .fd = -1, .packet = packet});

    struct call call = {.tag = ++server->last_number};
    packet->header.tag = call.tag;
    HASH_ADD(hh, server->calls, tag, sizeof call.tag, &call);
    peers_send(server, to, packet);
    event_wait(&call.answered);
    return call.reply; /* NOLINT(clang-analyzer-core.StackAddressEscape): the reply took it off the table. */
}

int peer_call(struct server *server, int to, struct peer_message message, struct packet **reply)
{
    struct packet *answer = exchange(server, to, message);
    int status = answer->header.status;

    if (status < 0)
        explain(status, "%s", answer->body);
    if (status == 0 && reply)
        *reply = answer;
    else
        free(answer);
    return status;
}

int peer_ask(struct server *server, int to, struct peer_message message, void *answer, size_t size)
{
    struct packet *reply;
    int error = peer_call(server, to, message, &reply);

    if (error)
        return error;
    if (reply->header.length != size)
        fatal(-EPROTO);
    memcpy(answer, reply->body, size);
    free(reply);
    return 0;
}

void peer_post(struct server *server, int to, struct peer_message message)
{
    if (to == server->rank)
        request_from_peer(server, pack(server, message));
    else
        peers_send(server, to, pack(server, message));
}

struct broadcast {
    struct server *server;
    struct peer_message message;
    struct packet **replies;
};

static void call_one(void *arg, size_t rank)
{
    struct broadcast *broadcast = arg;

    broadcast->replies[rank] = exchange(broadcast->server, (int)rank, broadcast->message);
}

struct packet **peer_call_all(struct server *server, struct peer_message message)
{
    struct broadcast broadcast = {server, message, must_have(calloc(server->count, sizeof(void *)))};

    task_for_each(server->count, call_one, &broadcast);
    return broadcast.replies;
}

void replies_free(const struct server *server, struct packet **replies)
{
    for (int rank = 0; rank < server->count; rank++)
        free(replies[rank]);
    free(replies);
}

int request_forward(struct request *request, int to)
{
    const struct packet *packet = request->packet;
    struct peer_message message = {packet->header.type, packet->body, request->tail, request->tail_length};

    return peer_call(request->server, to, message, &request->reply);
}
