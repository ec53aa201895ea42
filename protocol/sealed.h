/* A stream over TCP between two parties that know one secret. Every byte is authenticated, and none is
 * encrypted.
 *
 * Each side sends a greeting with a random number. Both greetings and the secret give a key for each
 * direction (HMAC-SHA256). Then come frames: a length, a tag (UMAC-64 of RFC 4418, with the frame's number as
 * its nonce), and the bytes. So a frame that is altered, replayed, reordered or reflected fails its check. A
 * forger gets one try for each pair of keys, and so 64 bits are enough, as they are for OpenSSH. The
 * algorithms are Nettle's, which allocates nothing and is loaded at first use. */
#pragma once

#include "common/bridge_list.h"

#include <nettle/umac.h>
#include <stddef.h>

#define FRAME_BYTES (128 << 10)
#define GATHERED_BYTES (32 << 10)

/* Starts out zeroed. One thread uses it at a time. After an error it is of no more use. */
struct sealed {
    int socket;
    double timeout; /* 0 until `sealed_watch`. */
    struct umac64_ctx sending, receiving;
    uint32_t gathered;
    uint32_t start, end; /* What has been checked and not yet read. */
    unsigned char output[GATHERED_BYTES];
    unsigned char input[FRAME_BYTES];
};

/* Loads Nettle. An error is explained. */
int sealed_load(void);

/* Exchanges the greetings, which proves nothing yet: the first frame does. -EBADMSG if the other side is no
 * UniviStor, and -EPROTO, explained, if it is of another release. */
int sealed_begin(struct sealed *stream, int socket, const unsigned char secret[SECRET_BYTES], bool is_bridge);

/* Small parts wait for `sealed_flush`. */
int sealed_put(struct sealed *stream, const void *bytes, size_t length);
int sealed_flush(struct sealed *stream);

/* -EBADMSG for a frame that fails its check, after which `into` may hold anything; -ECONNRESET at the end. */
int sealed_read(struct sealed *stream, void *into, size_t length);

/* Makes a call on the socket fail with -EAGAIN when it has waited for `seconds`. `sealed_watch` replaces this
 * limit. */
void socket_limit_waits(int socket, time_t seconds);

/* From now on the stream sends without delay, and waits for as long as the other node gives a sign of life
 * every `timeout` seconds. With a `timeout` of 0 it waits for ever. */
void sealed_watch(struct sealed *stream, double timeout);
