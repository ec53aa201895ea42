#include "server/runtime/calls.h"

#include "common/fatal.h"
#include "server/runtime/complaints.h"
#include "server/runtime/peers.h"
#include "server/runtime/task.h"
#include "store/control.h"

/* A call that waits for its reply. */
struct call {
    uint64_t tag;
    struct packet *reply;
    struct event answered;
    UT_hash_handle hh;
};

struct calls {
    struct call *pending;
    uint64_t messages;
};

void calls_start(struct server *server)
{
    server->calls = NEW(struct calls);
}

bool calls_are_pending(const struct server *server)
{
    return server->calls->pending != NULL;
}

uint64_t calls_message_count(const struct server *server)
{
    return server->calls->messages;
}

static void send_packet(struct server *server, int to, struct packet *packet)
{
    packet->peer = to;
    packet->header.clock = atomic_load(&server->control->clock);
    server->calls->messages += packet->header.type != MESSAGE_ping;
    peers_send(server, packet);
}

static void respond(struct request *request, struct packet *reply)
{
    if (reply->header.tag)
        send_packet(request->server, request->peer, reply);
    else
        free(reply);
}

static struct request request_of(struct server *server, struct packet *packet)
{
    return (struct request){
        .server = server, .peer = packet->peer, .fd = -1, .packet = packet, .respond = respond};
}

static void start_request(struct server *server, struct packet *packet)
{
    const struct request request = request_of(server, packet);

    must(wire_check_request(&packet->header, FROM_PEER));
    request_start(&request);
}

void calls_receive(struct server *server, struct packet *packet)
{
    struct call *call = NULL;

    atomic_raise(&server->control->clock, packet->header.clock);
    server->calls->messages += packet->header.type != MESSAGE_ping;
    if (!packet->header.is_reply) {
        start_request(server, packet);
        return;
    }
    HASH_FIND(hh, server->calls->pending, &packet->header.tag, sizeof call->tag, call);
    INVARIANT(call);
    HASH_DEL(server->calls->pending, call);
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

    if (to == server->rank) {
        struct request request = request_of(server, packet);
        return request_carry_out(&request);
    }
    struct call call = {.tag = server_new_number(server)};
    packet->header.tag = call.tag;
    HASH_ADD(hh, server->calls->pending, tag, sizeof call.tag, &call);
    send_packet(server, to, packet);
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
    INVARIANT(reply->header.length == size);
    memcpy(answer, reply->body, size);
    free(reply);
    return 0;
}

void peer_post(struct server *server, int to, struct peer_message message)
{
    if (to == server->rank)
        start_request(server, pack(server, message));
    else
        send_packet(server, to, pack(server, message));
}

struct call_to_all {
    struct server *server;
    struct peer_message message;
    struct packet **replies;
};

static void call_one(void *arg, size_t rank)
{
    struct call_to_all *all = arg;

    all->replies[rank] = exchange(all->server, (int)rank, all->message);
}

struct packet **peer_call_all(struct server *server, struct peer_message message)
{
    struct call_to_all all = {server, message, must_have(calloc(server->count, sizeof(void *)))};

    task_for_each(server->count, call_one, &all);
    return all.replies;
}

void replies_free(const struct server *server, struct packet **replies)
{
    for (int rank = 0; rank < server->count; rank++)
        free(replies[rank]);
    free(replies);
}

int replies_result(const struct server *server, struct packet **replies)
{
    struct complaints complaints = {0};

    for (int rank = 0; rank < server->count; rank++) {
        const int status = replies[rank]->header.status;

        complain(&complaints, status ? explain(status, "%s", replies[rank]->body) : 0);
    }
    replies_free(server, replies);
    return complaints_result(&complaints);
}

void peer_receive_shipment(struct server *server, int from, int tag, const struct packet *reply, char *into,
                           size_t room)
{
    size_t done = 0;

    for (uint32_t parts = ((const struct fetch_reply *)reply->body)->in_tray; parts > 0; parts--)
        done += peers_receive_bulk(server, from, tag, into + done, room - done);
}

struct peer_message request_as_message(const struct request *request)
{
    const struct packet *packet = request->packet;

    return (struct peer_message){packet->header.type, packet->body, request->tail, request->tail_length};
}

int request_forward(struct request *request, int to)
{
    return peer_call(request->server, to, request_as_message(request), &request->reply);
}
