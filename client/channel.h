/* One connection to a server or a bridge, and the messages that go over it. One thread uses a channel at a
 * time: client/link.h opens them and hands them out. Errors are explained. */
#pragma once

#include "protocol/sealed.h"
#include "protocol/wire.h"

struct channel {
    int socket;
    bool broken;
    bool is_forged; /* It broke because a frame failed its check. */
    /* `input` has unread bytes from `start` to `end`. This buffer lets a short reply cost one system call. */
    uint32_t start;
    uint32_t end;
    char input[1024];
    struct sealed *sealed;     /* NULL unless it leads to a bridge. */
    struct channel *next;      /* The next of the link's idle channels. */
    struct channel *next_open; /* The next of all its channels. */
};

/* A request. `fd`, unless it is NULL, is sent along. */
struct call {
    enum message_type type;
    const void *fields;
    const void *tail;
    size_t tail_length;
    const int *fd;
};

#define CALL(name, ...)                                                                                      \
    ((struct call){.type = MESSAGE_##name, .fields = &(struct name##_message){__VA_ARGS__}})

/* Where a reply goes: its first `size` bytes to `fields`, and if `wants_tail` the rest to a new `tail`, which
 * ends with a zero and which the caller frees. Otherwise up to `tail_length` more go to the caller's own
 * `tail`. */
struct answer {
    void *fields;
    size_t size;
    bool wants_tail;
    void *tail;
    size_t tail_length;
    int *fds; /* NULL, or MAX_DESCRIPTORS places that hold -1. */
};

#define ANSWER(variable) (&(struct answer){.fields = &(variable), .size = sizeof(variable)})

/* Sends a request and waits for its reply. */
int channel_call(struct channel *channel, struct call call, struct answer *answer);

/* Sends a request without waiting. Its reply will have the same `tag`. */
int channel_send(struct channel *channel, struct call call, uint64_t tag);

/* These send a request in parts, to a bridge only. After `channel_begin`, the caller puts `length` more bytes
 * of tail and flushes. */
int channel_begin(struct channel *channel, struct call call, size_t length, uint64_t tag);
int channel_put(struct channel *channel, const void *bytes, size_t length);
int channel_flush(struct channel *channel);

/* Reads a reply's header. If its status is an error, also reads the explanation, and returns the error. */
int channel_await(struct channel *channel, struct wire_header *header, int *fds);
int channel_read(struct channel *channel, void *into, size_t length);

/* These explain that the server has ended, or that the connection to the bridge has. Both return -EIO. */
int link_lost(void);
int link_lost_bridge(void);
