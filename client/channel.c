#include "client/channel.h"

#include "common/log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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

/* Marks the channel as broken and explains the loss, unless `error` is 0. */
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

int channel_call(struct channel *channel, struct call call, struct answer *answer)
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
