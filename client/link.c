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

/* Every message about a file has the file's facts as its first field. */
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
