#include "client/link.h"

#include "common/instance.h"
#include "common/log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int leave_in_place(int fd)
{
    return fd;
}

static const struct keeper plain_keeper = {calloc, free, leave_in_place, close};

int link_lost(void)
{
    return explain(-EIO, "the cache's server has ended. What was written before is safe: run `univistor "
                         "recover` to finish it");
}

int channel_send(struct channel *channel, struct call call, uint64_t tag)
{
    size_t size = wire_fields_size(call.type);
    struct wire_header header = wire_header_make(call.type, tag, size + call.tail_length);
    struct iovec parts[] = {
        {&header, sizeof header}, {(void *)call.fields, size}, {(void *)call.tail, call.tail_length}};
    int fd_count = call.fd ? 1 : 0;

    for (int first = 0; first < 3;) {
        ssize_t sent = wire_send(channel->socket, parts + first, 3 - first, call.fd, fd_count);
        if (sent < 0) {
            channel->broken = true;
            return link_lost();
        }
        fd_count = 0;
        while (first < 3 && (size_t)sent >= parts[first].iov_len)
            sent -= (ssize_t)parts[first++].iov_len;
        if (first < 3)
            parts[first] = (struct iovec){(char *)parts[first].iov_base + sent, parts[first].iov_len - sent};
    }
    return 0;
}

static int receive(struct channel *channel, void *into, size_t length, int *fds)
{
    for (size_t done = 0; done < length;) {
        size_t held = min_u64(length - done, channel->end - channel->start);

        memcpy((char *)into + done, channel->input + channel->start, held);
        channel->start += (uint32_t)held;
        done += held;
        if (done == length)
            break;
        bool direct = length - done >= sizeof channel->input;
        ssize_t got = direct ? wire_receive(channel->socket, (char *)into + done, length - done, fds)
                             : wire_receive(channel->socket, channel->input, sizeof channel->input, fds);
        if (got <= 0) {
            channel->broken = true;
            return link_lost();
        }
        channel->start = 0;
        channel->end = direct ? 0 : (uint32_t)got;
        done += direct ? (size_t)got : 0;
    }
    return 0;
}

int channel_read(struct channel *channel, void *into, size_t length)
{
    return receive(channel, into, length, NULL);
}

static int skip(struct channel *channel, size_t length)
{
    char bin[1024];
    int error = 0;

    for (size_t done = 0; error == 0 && done < length; done += sizeof bin)
        error = channel_read(channel, bin, min_u64(sizeof bin, length - done));
    return error;
}

int channel_await(struct channel *channel, struct wire_header *header, int *fds)
{
    char text[EXPLANATION_MAX];
    int error = receive(channel, header, sizeof *header, fds);

    if (error)
        return error;
    if (header->magic != WIRE_MAGIC || header->version != WIRE_VERSION) {
        channel->broken = true;
        return explain(-EPROTO,
                       "the server speaks protocol version %u and this program version %u. Use the same "
                       "release of UniviStor for both",
                       header->version, WIRE_VERSION);
    }
    if (header->status >= 0)
        return 0;
    size_t kept = min_u64(header->length, sizeof text - 1);
    error = channel_read(channel, text, kept);
    if (error == 0)
        error = skip(channel, header->length - kept);
    if (error)
        return error;
    text[kept] = '\0';
    return explain(header->status, "%s", kept ? text : error_text(header->status));
}

static int channel_call(struct channel *channel, struct call call, struct answer *answer)
{
    struct wire_header header;
    int error = channel_send(channel, call, 1);

    if (error == 0)
        error = channel_await(channel, &header, answer->fds);
    if (error)
        return error;
    if (header.length < answer->size) {
        channel->broken = true;
        return explain(-EPROTO, "the server's reply is too short");
    }
    size_t rest = header.length - answer->size;
    error = channel_read(channel, answer->fields, answer->size);
    if (error || !answer->wants_tail)
        return error ? error : skip(channel, rest);

    char *tail = malloc(rest + 1);
    error = tail ? channel_read(channel, tail, rest) : skip(channel, rest);
    if (error || !tail) {
        free(tail);
        return error ? error : -ENOMEM;
    }
    tail[rest] = '\0';
    answer->tail = tail;
    answer->tail_length = rest;
    return 0;
}

static void channel_close(const struct link *link, struct channel *channel)
{
    link->keeper->close(channel->socket);
    link->keeper->free(channel);
}

static int channel_open(const struct link *link, const struct hello_message *hello, struct answer *answer,
                        struct channel **result)
{
    struct channel *channel = link->keeper->allocate(1, sizeof *channel);

    if (!channel)
        return -ENOMEM;
    channel->socket = link->keeper->hide(instance_connect(link->folder, (int)link->server.local_index));
    if (channel->socket < 0) {
        int error = channel->socket;
        link->keeper->free(channel);
        return error;
    }
    int error = channel_call(channel, (struct call){.type = MESSAGE_hello, .fields = hello}, answer);
    if (error)
        channel_close(link, channel);
    else
        *result = channel;
    return error;
}

int link_open(struct link *link, const struct keeper *keeper, const char *folder,
              const struct hello_message *hello, struct settings *settings)
{
    *link = (struct link){.keeper = keeper ? keeper : &plain_keeper,
                          .folder = strdup(folder),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    int error = link->folder ? 0 : -ENOMEM;

    for (int tries = 0; error == 0 && link->server.session == 0; tries++) {
        struct answer answer = {.fields = &link->server, .size = sizeof link->server, .wants_tail = true};

        if (link->idle)
            channel_close(link, link->idle);
        link->idle = NULL;
        error = tries < 2 ? channel_open(link, hello, &answer, &link->idle) : -EPROTO;
        if (error == 0 && answer.tail_length == sizeof *settings)
            memcpy(settings, answer.tail, sizeof *settings);
        else if (error == 0)
            error = explain(-EPROTO, "the server is of another release. Use the same for both");
        free(answer.tail);
    }
    if (error)
        link_close(link);
    return error;
}

void link_close(struct link *link)
{
    while (link->idle) {
        struct channel *channel = link->idle;
        link->idle = channel->next;
        channel_close(link, channel);
    }
    free(link->folder);
    link->folder = NULL;
}

int link_acquire(struct link *link, struct channel **channel)
{
    pthread_mutex_lock(&link->lock);
    *channel = link->idle;
    if (*channel)
        link->idle = (*channel)->next;
    pthread_mutex_unlock(&link->lock);

    const int error = *channel ? 0
                               : channel_open(link, &(struct hello_message){.session = link->server.session},
                                              &(struct answer){0}, channel);
    link->calls += error == 0;
    return error == -ENOENT || error == -ECONNREFUSED ? link_lost() : error;
}

void link_release(struct link *link, struct channel *channel)
{
    link->calls--;
    if (channel->broken) {
        channel_close(link, channel);
        return;
    }
    pthread_mutex_lock(&link->lock);
    channel->next = link->idle;
    link->idle = channel;
    pthread_mutex_unlock(&link->lock);
}

int link_call(struct link *link, struct call call, struct answer *answer)
{
    struct channel *channel;
    int error = link_acquire(link, &channel);

    if (error)
        return error;
    error = channel_call(channel, call, answer ? answer : &(struct answer){0});
    link_release(link, channel);
    return error;
}

int link_call_about(struct link *link, struct call call, int fd, bool at_once, struct answer *answer)
{
    int error = at_once ? -ERR_NEEDS_DESCRIPTOR : link_call(link, call, answer);

    call.fd = &fd;
    if (error == -ERR_NEEDS_DESCRIPTOR)
        error = link_call(link, call, answer);
    if (error == -ERR_NEEDS_DESCRIPTOR)
        return explain(-EMFILE, "the server has too many open files. Raise `ulimit -n` before it starts");
    return error;
}

int link_post(struct link *link, struct call call)
{
    struct channel *channel;
    int error = link_acquire(link, &channel);

    if (error)
        return error;
    error = channel_send(channel, call, 0);
    link_release(link, channel);
    return error;
}
