#include "server/runtime/connections.h"

#include "common/fatal.h"
#include "common/instance.h"
#include "server/runtime/disk.h"
#include "server/runtime/loop.h"

#include <fcntl.h>
#include <sys/socket.h>

#define INPUT_BYTES 1024
#define SOCKET_BYTES (4 << 20) /* The kernel may grant less. */

struct listener {
    struct server *server;
    int socket;
    int spare_fd; /* When descriptors run out, this one is closed to accept a caller and tell it so. */
    void (*hung_up)(struct session *session);
};

struct connection {
    const struct listener *listener;
    struct watch *watch;
    struct session *session;
    int socket; /* -1 once closed. */
    int pid;
    int fds[MAX_DESCRIPTORS]; /* These arrived before the last byte of their request. */
    unsigned users;           /* Each running request counts as one, and so does the open socket. */
    char *input;
    size_t filled;
    size_t room;
    struct packet *output;
    bool blocked;
};

static void release(struct connection *connection)
{
    if (--connection->users > 0)
        return;
    free(connection->input);
    free(connection);
}

static void drop_output(struct connection *connection)
{
    struct packet *packet;
    struct packet *next;

    DL_FOREACH_SAFE (connection->output, packet, next)
        free(packet);
    connection->output = NULL;
}

static void hang_up(struct connection *connection)
{
    loop_unwatch(connection->watch);
    close(connection->socket);
    connection->socket = -1;
    for (int i = 0; i < MAX_DESCRIPTORS; i++) {
        if (connection->fds[i] >= 0)
            disk_close_later(connection->listener->server, LANE_UNKNOWN, connection->fds[i]);
    }
    drop_output(connection);
    if (connection->session)
        connection->listener->hung_up(connection->session);
    release(connection);
}

static void refuse(int socket, int error, const char *why)
{
    struct wire_header header = wire_header_make(MESSAGE_hello, 1, strlen(why));

    header.is_reply = true;
    header.status = error;
    wire_send(socket, (struct iovec[]){{&header, sizeof header}, {(void *)why, header.length}}, 2, NULL, 0);
}

/* If the client is gone, what it sent before is still to be read. */
static void send_output(struct connection *connection)
{
    for (struct packet *packet; (packet = connection->output);) {
        size_t length = sizeof packet->header + packet->header.length;
        struct iovec part = {(char *)&packet->header + packet->sent, length - packet->sent};
        ssize_t sent =
            wire_send(connection->socket, &part, 1, packet->fds, packet->sent ? 0 : packet->fd_count);

        if (sent == -EAGAIN)
            break;
        if (sent < 0) {
            shutdown(connection->socket, SHUT_WR);
            drop_output(connection);
        } else if ((packet->sent += (size_t)sent) == length) {
            DL_DELETE(connection->output, packet);
            free(packet);
        }
    }
    if (connection->blocked != (connection->output != NULL)) {
        connection->blocked = !connection->blocked;
        loop_watch_writing(connection->watch, connection->blocked);
    }
}

static void respond(struct request *request, struct packet *reply)
{
    struct connection *connection = request->connection;

    if (reply->header.tag && connection->socket >= 0) {
        DL_APPEND(connection->output, reply);
        send_output(connection);
    } else {
        free(reply);
    }
    release(connection);
}

bool connection_adopt(struct connection *connection, struct session *session)
{
    if (connection->socket < 0 || connection->session)
        return false;
    connection->session = session;
    return true;
}

int connection_pid(const struct connection *connection)
{
    return connection->pid;
}

static void begin_request(struct connection *connection, const struct wire_header *header, const char *body)
{
    struct request request = {.server = connection->listener->server,
                              .connection = connection,
                              .session = connection->session,
                              .fd = -1,
                              .lane = LANE_UNKNOWN,
                              .packet = packet_make(header->type, header->length),
                              .respond = respond};

    request.packet->header = *header;
    memcpy(request.packet->body, body, header->length);
    if (wire_carries_file(header->type)) {
        request.fd = connection->fds[0];
        connection->fds[0] = -1;
    }
    connection->users++;
    request_start(&request);
}

static int take_requests(struct connection *connection)
{
    struct wire_header header;
    size_t wanted = INPUT_BYTES;
    size_t at = 0;

    for (; connection->filled - at >= sizeof header; at += sizeof header + header.length) {
        memcpy(&header, connection->input + at, sizeof header);
        int error = wire_check_request(&header, FROM_CLIENT);
        if (error)
            return error;
        if (connection->filled - at < sizeof header + header.length) {
            wanted = max_u64(wanted, sizeof header + header.length);
            break;
        }
        begin_request(connection, &header, connection->input + at + sizeof header);
    }
    connection->filled -= at;
    memmove(connection->input, connection->input + at, connection->filled);
    if (wanted != connection->room)
        connection->input = must_have(realloc(connection->input, connection->room = wanted));
    return 0;
}

static ssize_t receive(struct connection *connection)
{
    ssize_t got = wire_receive(connection->socket, connection->input + connection->filled,
                               connection->room - connection->filled, connection->fds);

    if (got <= 0)
        return got;
    connection->filled += (size_t)got;
    int error = take_requests(connection);
    if (error == -EMSGSIZE)
        refuse(connection->socket, error, "a request may have 1 MiB at most");
    else if (error)
        refuse(connection->socket, error, "the server does not understand this request");
    return error ? error : got;
}

static void on_ready(void *arg, unsigned readiness)
{
    struct connection *connection = arg;
    ssize_t got = -EAGAIN;

    if (readiness & READY_TO_WRITE)
        send_output(connection);
    if (readiness & READY_TO_READ)
        got = receive(connection);
    while (readiness & READY_BROKEN && receive(connection) > 0)
        continue;
    if (readiness & READY_BROKEN || (got <= 0 && got != -EAGAIN))
        hang_up(connection);
}

static void welcome(const struct listener *listener, int socket, int pid)
{
    struct connection *connection = NEW(struct connection);

    *connection = (struct connection){.listener = listener,
                                      .socket = socket,
                                      .pid = pid,
                                      .fds = {-1, -1},
                                      .users = 1,
                                      .input = must_have(malloc(INPUT_BYTES)),
                                      .room = INPUT_BYTES};
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int));
    connection->watch = loop_watch(socket, on_ready, connection);
}

static void on_caller(void *arg, unsigned readiness)
{
    struct listener *listener = arg;
    int socket = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    int pid;

    (void)readiness;
    if (socket < 0 && (errno == EMFILE || errno == ENFILE)) {
        close(listener->spare_fd);
        socket = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        refuse(socket, -EMFILE, "the server has too many open files. Raise `ulimit -n` before it starts");
        close(socket);
        listener->spare_fd = fcntl(listener->socket, F_DUPFD_CLOEXEC, 0);
    } else if (socket >= 0 && socket_peer_is_us(socket, &pid)) {
        welcome(listener, socket, pid);
    } else if (socket >= 0) {
        close(socket);
    }
}

int connections_listen(struct server *server, void (*hung_up)(struct session *session))
{
    int socket = instance_listen(server->folder, server->local_index);

    if (socket < 0)
        return socket;
    const struct listener listener = {server, socket, fcntl(socket, F_DUPFD_CLOEXEC, 0), hung_up};
    loop_watch(socket, on_caller, must_copy(&listener, sizeof listener));
    return 0;
}
