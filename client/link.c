#include "client/link.h"

#include "common/direct_calls.h"
#include "common/instance.h"
#include "common/log.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#define GREETING_SECONDS 5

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

int link_lost_bridge(void)
{
    return explain(-EIO, "the connection to the cache's bridge has ended. `univistor verify` tells which "
                         "files arrive whole");
}

/* Passes 0 through. */
static int lose(struct channel *channel, int error)
{
    if (!error)
        return 0;
    channel->broken = true;
    channel->is_forged = error == -EBADMSG;
    if (!channel->sealed)
        return link_lost();
    return channel->is_forged ? explain(-EIO, "a message from the cache's bridge was altered on its way")
                              : link_lost_bridge();
}

int channel_put(struct channel *channel, const void *bytes, size_t length)
{
    return lose(channel, sealed_put(channel->sealed, bytes, length));
}

int channel_flush(struct channel *channel)
{
    return lose(channel, sealed_flush(channel->sealed));
}

int channel_begin(struct channel *channel, struct call call, size_t length, uint64_t tag)
{
    const size_t size = wire_fields_size(call.type);
    const struct wire_header header = wire_header_make(call.type, tag, size + call.tail_length + length);
    int error = channel_put(channel, &header, sizeof header);

    error = error ? error : channel_put(channel, call.fields, size);
    return error ? error : channel_put(channel, call.tail, call.tail_length);
}

int channel_send(struct channel *channel, struct call call, uint64_t tag)
{
    size_t size = wire_fields_size(call.type);
    struct wire_header header = wire_header_make(call.type, tag, size + call.tail_length);
    struct iovec parts[] = {
        {&header, sizeof header}, {(void *)call.fields, size}, {(void *)call.tail, call.tail_length}};

    if (!channel->sealed)
        return lose(channel, wire_send_all(channel->socket, parts, 3, call.fd));
    const int error = channel_begin(channel, call, 0, tag);
    return error ? error : channel_flush(channel);
}

static int receive(struct channel *channel, void *into, size_t length, int *fds)
{
    if (channel->sealed)
        return lose(channel, sealed_read(channel->sealed, into, length));
    for (size_t done = 0; done < length;) {
        size_t held = min_u64(length - done, channel->end - channel->start);

        memcpy((char *)into + done, channel->input + channel->start, held);
        channel->start += (uint32_t)held;
        done += held;
        if (done == length)
            break;
        wire_await_briefly(channel->socket);
        bool direct = length - done >= sizeof channel->input;
        ssize_t got = direct ? wire_receive(channel->socket, (char *)into + done, length - done, fds)
                             : wire_receive(channel->socket, channel->input, sizeof channel->input, fds);
        if (got <= 0)
            return lose(channel, -ECONNRESET);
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
    if (error || !answer->wants_tail) {
        const size_t taken = min_u64(rest, answer->tail_length);

        return error ?: channel_read(channel, answer->tail, taken) ?: skip(channel, rest - taken);
    }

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

static void channel_close(struct link *link, struct channel *channel)
{
    pthread_mutex_lock(&link->lock);
    struct channel *open = link->open;
    LL_DELETE2(open, channel, next_open);
    link->open = open;
    pthread_mutex_unlock(&link->lock);
    link->keeper->close(channel->socket);
    link->keeper->free(channel->sealed);
    link->keeper->free(channel);
}

static int greet_bridge(const struct link *link, struct channel *channel)
{
    const struct bridge *bridge = &link->bridge;
    int error;

    channel->sealed = link->keeper->allocate(1, sizeof *channel->sealed);
    if (!channel->sealed)
        return -ENOMEM;
    socket_limit_waits(channel->socket, GREETING_SECONDS);
    do
        error = direct_result(connect(channel->socket, &bridge->address.any, sizeof bridge->address));
    while (error == -EINTR);
    error = error && error != -EISCONN
                ? error
                : sealed_begin(channel->sealed, channel->socket, bridge->secret, false);
    if (!error)
        sealed_watch(channel->sealed, bridge->timeout);
    if (!error || error == -EPROTO || error == -ELIBACC)
        return error;
    return explain(-ECONNREFUSED, "cannot reach the cache's bridge at %s: %s",
                   bridge_address_text(&bridge->address).text,
                   error_text(error == -EINPROGRESS || error == -EAGAIN ? -ETIMEDOUT : error));
}

static int channel_open(struct link *link, const struct hello_message *hello, struct answer *answer,
                        struct channel **result)
{
    struct channel *channel = link->keeper->allocate(1, sizeof *channel);

    if (!channel)
        return -ENOMEM;
    channel->socket = link->keeper->hide(
        link_is_remote(link)
            ? direct_result(socket(link->bridge.address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0))
            : instance_connect(link->folder, (int)link->server.local_index));
    if (channel->socket < 0) {
        int error = channel->socket;
        link->keeper->free(channel);
        return error;
    }
    pthread_mutex_lock(&link->lock);
    channel->next_open = link->open;
    link->open = channel;
    pthread_mutex_unlock(&link->lock);
    int error = link_is_remote(link) ? greet_bridge(link, channel) : 0;
    error =
        error ? error : channel_call(channel, (struct call){.type = MESSAGE_hello, .fields = hello}, answer);
    /* A bridge answers a wrong secret with a frame under its own. */
    if (error == -EIO && channel->is_forged)
        error = explain(-EACCES,
                        "the bridge at %s does not have the secret in the state folder, or the network "
                        "alters messages. Check UNIVISTOR_STATE_DIR",
                        bridge_address_text(&link->bridge.address).text);
    if (error)
        channel_close(link, channel);
    else
        *result = channel;
    return error;
}

static int greet(struct link *link, const struct keeper *keeper, const struct hello_message *hello,
                 struct settings *settings)
{
    int error = 0;

    link->keeper = keeper ? keeper : &plain_keeper;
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

int link_open(struct link *link, const struct keeper *keeper, const char *folder,
              const struct hello_message *hello, struct settings *settings)
{
    *link = (struct link){.folder = strdup(folder), .lock = PTHREAD_MUTEX_INITIALIZER};
    return link->folder ? greet(link, keeper, hello, settings) : -ENOMEM;
}

int link_open_remote(struct link *link, const struct keeper *keeper, const struct bridge *bridge,
                     const struct hello_message *hello, struct settings *settings)
{
    *link = (struct link){.bridge = *bridge, .lock = PTHREAD_MUTEX_INITIALIZER};
    return greet(link, keeper, hello, settings);
}

void link_cut(struct link *link)
{
    pthread_mutex_lock(&link->lock);
    for (const struct channel *channel = link->open; channel; channel = channel->next_open)
        shutdown(channel->socket, SHUT_RDWR);
    pthread_mutex_unlock(&link->lock);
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
    if (link->is_broken) {
        link_lost_bridge();
        return -EIO;
    }
    pthread_mutex_lock(&link->lock);
    *channel = link->idle;
    if (*channel)
        link->idle = (*channel)->next;
    pthread_mutex_unlock(&link->lock);

    const int error = *channel ? 0
                               : channel_open(link, &(struct hello_message){.session = link->server.session},
                                              &(struct answer){0}, channel);
    link->calls += error == 0;
    if (error == -ECONNREFUSED && link_is_remote(link))
        return explain(-EIO, "%s", explanation(error));
    return error == -ENOENT || error == -ECONNREFUSED ? link_lost() : error;
}

void link_release(struct link *link, struct channel *channel)
{
    link->calls--;
    if (channel->broken) {
        channel_close(link, channel);
        if (link_is_remote(link) && !atomic_exchange(&link->is_broken, true))
            link_cut(link);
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

int link_call_with_path(struct link *link, struct call call, int fd, struct answer *answer)
{
    char *tail = malloc(call.tail_length + PATH_MAX);

    if (!tail)
        return -ENOMEM;
    char *path = call.tail_length > 0 ? mempcpy(tail, call.tail, call.tail_length) : tail;
    int error = file_current_path(fd, path);
    call.tail = tail;
    call.tail_length += strlen(path);
    error = error && error != -ENOENT ? error : link_call(link, call, answer);
    free(tail);
    return error;
}

/* The facts are the first field of each such message. */
static int call_bridge_about(struct link *link, struct call call, int fd, struct answer *answer)
{
    const size_t size = wire_fields_size(call.type);
    const size_t length = size + call.tail_length;
    struct call about =
        CALL(remote_about, ((const struct file_facts *)call.fields)->key, call.type, (uint32_t)length);
    char *inner = malloc(length);

    if (!inner)
        return -ENOMEM;
    memcpy(inner, call.fields, size);
    if (call.tail_length > 0)
        memcpy(inner + size, call.tail, call.tail_length);
    about.tail = inner;
    about.tail_length = length;
    const int error = link_call_with_path(link, about, fd, answer);
    free(inner);
    return error;
}

int link_call_about(struct link *link, struct call call, int fd, bool at_once, struct answer *answer)
{
    if (link_is_remote(link))
        return call_bridge_about(link, call, fd, answer);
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

void link_await_end(struct link *link)
{
    struct channel *channel;

    if (link_acquire(link, &channel) != 0)
        return;
    while (channel_read(channel, &(char){0}, 1) == 0)
        continue;
    link_release(link, channel);
}
