/* A stream over TCP between two parties that know one secret. Every byte is authenticated, and none is encrypted.
 *
 * Each side sends a greeting with a random number. Both greetings and the secret give a key for each direction
 * (BLAKE2b). Then come frames: a length, a tag over the bytes and the frame's number (ChaCha20-Poly1305, with the bytes
 * as associated data), and the bytes. So a frame that is altered, replayed, reordered or reflected fails its check.
 * The ciphers are libsodium's, which is loaded at first use. */
#pragma once

#include "common/bridge_list.h"

#include <stddef.h>

#define FRAME_BYTES (128 << 10)
#define GATHERED_BYTES (32 << 10)

struct direction {
    unsigned char key[32];
    uint64_t frames;
};

/* Starts out zeroed. One thread uses it at a time. After an error it is of no more use. */
struct sealed {
    int socket;
    struct direction sending, receiving;
    uint32_t gathered;
    uint32_t start, end; /* What has been checked and not yet read. */
    unsigned char output[GATHERED_BYTES];
    unsigned char input[FRAME_BYTES];
};

/* An error is explained. */
int sealed_load(void);

/* Exchanges the greetings, which proves nothing yet: the first frame does. -EBADMSG if the other side is no UniviStor,
 * and -EPROTO, explained, if it is of another release. */
int sealed_begin(struct sealed *stream, int socket, const unsigned char secret[SECRET_BYTES], bool is_bridge);

/* Small parts wait for `sealed_flush`. */
int sealed_put(struct sealed *stream, const void *bytes, size_t length);
int sealed_flush(struct sealed *stream);

/* -EBADMSG for a frame that fails its check, after which `into` may hold anything; -ECONNRESET at the end. */
int sealed_read(struct sealed *stream, void *into, size_t length);

/* Sends at once, and gives a silent peer up after about `timeout` seconds, unless that is 0. */
void sealed_tune(int socket, double timeout);
