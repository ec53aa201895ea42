#include "tests/world/sockets.h"

#include "protocol/wire.h"
#include "tests/world/world.h"

#include <sys/socket.h>

#define SERVERS_PER_NODE 2

/* What one call has sent. */
struct segment {
    struct description *descriptions[MAX_DESCRIPTORS];
    size_t length;
    size_t taken;
    struct segment *prev, *next;
    char bytes[];
};

struct socket {
    struct description description;
    struct socket *other;   /* End of the connection. */
    struct socket *callers; /* Of a listener. */
    struct segment *input;
    struct thread *reader;
    int pid;
    bool blocks;
    bool is_closed;
    struct socket *prev, *next;
};

static struct socket *listeners[MOST_NODES + 1][SERVERS_PER_NODE];

static struct socket *socket_of(int fd)
{
    struct description *description = descriptor_find(fd);

    if (!description->is_socket)
        fail("descriptor %d is used as a socket, but is a file", fd);
    return (struct socket *)description;
}

static void close_socket(struct description *description)
{
    struct socket *socket = (struct socket *)description;

    socket->is_closed = true;
    if (socket->other)
        thread_wake(socket->other->reader);
    for (struct socket *caller = socket->callers; caller; caller = caller->next) {
        caller->is_closed = true;
        thread_wake(caller->other->reader);
    }
}

static struct socket *socket_make(void)
{
    struct socket *socket = NEW(struct socket);

    *socket = (struct socket){.description = {.is_socket = true, .on_close = close_socket},
                              .pid = this_process()->pid};
    return socket;
}

bool socket_is_readable(int fd)
{
    struct socket *socket = socket_of(fd);

    socket->reader = this_thread();
    return socket->callers || socket->input || (socket->other && socket->other->is_closed);
}

WRAP(int, instance_listen, const char *folder, int local_index)
{
    (void)folder;
    return descriptor_add(&(listeners[this_process()->node][local_index] = socket_make())->description);
}

WRAP(int, instance_connect, const char *folder, int local_index)
{
    struct socket *listener = listeners[this_process()->node][local_index];

    (void)folder;
    process_take_step();
    if (!listener || listener->is_closed)
        return -ECONNREFUSED;
    struct socket *ours = socket_make();
    ours->blocks = true;
    ours->other = socket_make();
    ours->other->other = ours;
    DL_APPEND(listener->callers, ours->other);
    thread_wake(listener->reader);
    return descriptor_add(&ours->description);
}

WRAP(int, accept4, int fd, struct sockaddr *address, socklen_t *length, int flags)
{
    struct socket *listener = socket_of(fd);
    struct socket *caller = listener->callers;

    (void)address, (void)length, (void)flags;
    DL_DELETE(listener->callers, caller);
    return descriptor_add(&caller->description);
}

WRAP(bool, socket_peer_is_us, int fd, int *pid)
{
    *pid = socket_of(fd)->other->pid;
    return true;
}

WRAP(int, setsockopt, int fd, int level, int name, const void *value, socklen_t length)
{
    (void)fd, (void)level, (void)name, (void)value, (void)length;
    return 0;
}

WRAP(int, shutdown, int fd, int how)
{
    (void)fd, (void)how;
    return 0;
}

WRAP(ssize_t, wire_send, int fd, const struct iovec *parts, int count, const int *fds, int fd_count)
{
    struct socket *to = socket_of(fd)->other;
    size_t length = 0;

    process_take_step();
    if (to->is_closed)
        return -EPIPE;
    for (int i = 0; i < count; i++)
        length += parts[i].iov_len;
    struct segment *segment = must_have(calloc(1, sizeof *segment + length));
    for (int i = 0; i < count; segment->length += parts[i++].iov_len) {
        if (parts[i].iov_len > 0)
            memcpy(segment->bytes + segment->length, parts[i].iov_base, parts[i].iov_len);
    }
    for (int i = 0; i < fd_count; i++)
        (segment->descriptions[i] = descriptor_find(fds[i]))->users++;
    DL_APPEND(to->input, segment);
    thread_wake(to->reader);
    return (ssize_t)length;
}

WRAP(int, wire_send_all, int socket, struct iovec *parts, int count, const int *fd)
{
    const ssize_t sent = __wrap_wire_send(socket, parts, count, fd, fd != NULL);

    return sent < 0 ? (int)sent : 0;
}

WRAP(void, wire_await_briefly, int fd)
{
    (void)fd;
}

WRAP(ssize_t, wire_receive, int fd, void *into, size_t length, int fds[MAX_DESCRIPTORS])
{
    struct socket *socket = socket_of(fd);

    process_take_step();
    while (!socket_is_readable(fd)) {
        if (!socket->blocks)
            return -EAGAIN;
        thread_block();
    }
    struct segment *segment = socket->input;
    if (!segment)
        return 0;
    for (int i = 0; segment->taken == 0 && i < MAX_DESCRIPTORS && segment->descriptions[i]; i++) {
        if (!fds || fds[i] >= 0)
            fail("a descriptor arrives where none is expected");
        fds[i] = descriptor_add(segment->descriptions[i]);
        description_release(segment->descriptions[i]);
    }
    length = min_u64(length, segment->length - segment->taken);
    memcpy(into, segment->bytes + segment->taken, length);
    if ((segment->taken += length) == segment->length) {
        DL_DELETE(socket->input, segment);
        free(segment);
    }
    return (ssize_t)length;
}
