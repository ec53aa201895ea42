#include "protocol/wire.h"

#include "common/clock.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define BRIEF_SECONDS 100e-6

static const struct {
    size_t size;
    unsigned rules;
} messages[] = {
#define MESSAGE(name, who, ...) {sizeof(struct name##_message), (who)},
#include "protocol/messages.def"
#include "protocol/remote.def"
#undef MESSAGE
};

union descriptor_room {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MAX_DESCRIPTORS * sizeof(int))];
};

struct wire_header wire_header_make(enum message_type type, uint64_t tag, size_t length)
{
    return (struct wire_header){.magic = WIRE_MAGIC,
                                .version = WIRE_VERSION,
                                .type = (uint16_t)type,
                                .length = (uint32_t)length,
                                .tag = tag};
}

int wire_check_request(const struct wire_header *header, enum message_rule sender)
{
    if (header->magic != WIRE_MAGIC)
        return -EBADMSG;
    if (header->version != WIRE_VERSION)
        return -EPROTO;
    if (header->is_reply || header->type >= MESSAGE_TYPES || !(messages[header->type].rules & sender) ||
        header->length < messages[header->type].size)
        return -EBADMSG;
    return sender != FROM_PEER && header->length > MAX_REQUEST_BYTES ? -EMSGSIZE : 0;
}

size_t wire_fields_size(enum message_type type)
{
    return messages[type].size;
}

bool wire_goes_home(enum message_type type)
{
    return messages[type].rules & TO_HOME;
}

bool wire_carries_file(enum message_type type)
{
    return messages[type].rules & WITH_FILE;
}

ssize_t wire_send(int socket, const struct iovec *parts, int count, const int *fds, int fd_count)
{
    union descriptor_room room = {0};
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
    ssize_t sent;

    if (fd_count > 0) {
        size_t bytes = (size_t)fd_count * sizeof *fds;
        message.msg_control = &room;
        message.msg_controllen = CMSG_SPACE(bytes);
        room.header.cmsg_len = CMSG_LEN(bytes);
        room.header.cmsg_level = SOL_SOCKET;
        room.header.cmsg_type = SCM_RIGHTS;
        memcpy(room.bytes + CMSG_LEN(0), fds, bytes);
    }
    do
        sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent < 0 ? -errno : sent;
}

int wire_send_all(int socket, struct iovec *parts, int count, const int *fd)
{
    for (int first = 0; first < count; fd = NULL) {
        ssize_t sent = wire_send(socket, parts + first, count - first, fd, fd ? 1 : 0);

        if (sent < 0)
            return (int)sent;
        for (; first < count && (size_t)sent >= parts[first].iov_len; parts[first++].iov_len = 0)
            sent -= (ssize_t)parts[first].iov_len;
        if (first < count)
            parts[first] = (struct iovec){(char *)parts[first].iov_base + sent, parts[first].iov_len - sent};
    }
    return 0;
}

static void keep_descriptor(int fd, int fds[MAX_DESCRIPTORS])
{
    for (int i = 0; fds && i < MAX_DESCRIPTORS; i++) {
        if (fds[i] < 0) {
            fds[i] = fd;
            return;
        }
    }
    close(fd);
}

ssize_t wire_receive(int socket, void *into, size_t length, int fds[MAX_DESCRIPTORS])
{
    union descriptor_room room;
    struct iovec part = {into, length};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &room, .msg_controllen = sizeof room};
    ssize_t got;

    do
        got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    while (got < 0 && errno == EINTR);
    if (got < 0)
        return -errno;
    if (message.msg_controllen >= CMSG_LEN(0) && room.header.cmsg_type == SCM_RIGHTS) {
        for (size_t at = CMSG_LEN(0); at + sizeof(int) <= room.header.cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, room.bytes + at, sizeof fd);
            keep_descriptor(fd, fds);
        }
    }
    return got;
}

void wire_await_briefly(int socket)
{
    struct pollfd wanted = {.fd = socket, .events = POLLIN};
    const double deadline = seconds_now() + BRIEF_SECONDS;

    while (poll(&wanted, 1, 0) == 0 && seconds_now() < deadline)
        sched_yield();
}
