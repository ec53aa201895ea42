/* Any bytes as what comes to a bridge. As they are, from a party without the secret, none of them may come
 * out of the sealed stream. Sealed, they come out unchanged; and a request among them that passes the checks
 * points only into its own bytes, and within the stated limits. */
#include "protocol/remote.h"
#include "protocol/sealed.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const unsigned char secret[SECRET_BYTES] = {1};
static struct sealed bridge, guest;
static char room[REMOTE_READ_BYTES];

static void check_request(const struct wire_header *header, const char *body,
                          const struct remote_request *request)
{
    const bool is_read = header->type == MESSAGE_remote_read;
    const char *end = body + header->length;
    const char *next = is_read ? room : end - request->bytes;

    assert(request->tail == body + wire_fields_size(header->type) &&
           request->tail + request->tail_length <= end);
    assert(!request->path ||
           (request->path == request->tail + request->tail_length && strlen(request->path) < PATH_MAX));
    assert(request->count <= REMOTE_SPANS &&
           request->bytes <= (is_read ? sizeof room : request->tail_length));
    for (const struct piece *piece = request->pieces; piece < request->pieces + request->count; piece++) {
        const unsigned __int128 last =
            piece->offset + (unsigned __int128)(piece->count - 1) * piece->stride + piece->length;

        assert(piece->memory == next && piece->length > 0 && piece->count <= request->bytes / piece->length &&
               last <= OFFSET_LIMIT);
        next += piece->length * piece->count;
    }
    assert(next == (is_read ? room + request->bytes : end));
    if (header->type == MESSAGE_remote_about)
        assert(request->tail_length >= sizeof(struct file_facts));
}

/* Returns the bytes that it has taken, or 0. */
static size_t take_request(const uint8_t *expected)
{
    static struct remote_request request;
    struct wire_header header;

    if (sealed_read(&bridge, &header, sizeof header) != 0 || wire_check_request(&header, FROM_REMOTE) != 0)
        return 0;
    char *body = calloc(header.length + 1, 1);
    const bool is_whole = sealed_read(&bridge, body, header.length) == 0;
    assert(!is_whole || memcmp(body, expected + sizeof header, header.length) == 0);
    if (is_whole && remote_request_parse(&header, body, room, &request) == 0)
        check_request(&header, body, &request);
    free(body);
    return is_whole ? sizeof header + header.length : 0;
}

static void as_stranger(const int ends[2], const uint8_t *data, size_t size)
{
    wire_send(ends[0], &(struct iovec){(void *)data, size}, 1, NULL, 0);
    shutdown(ends[0], SHUT_WR);
    if (sealed_begin(&bridge, ends[1], secret, true) == 0)
        assert(sealed_read(&bridge, room, 1 + size % sizeof room) != 0);
}

static void as_guest(const int ends[2], const uint8_t *data, size_t size, size_t frame)
{
    const uint16_t greeting[16] = {WIRE_MAGIC, WIRE_VERSION};

    /* One thread cannot wait on both sides, so the guest takes the bridge's key. */
    wire_send(ends[0], &(struct iovec){(void *)greeting, sizeof greeting}, 1, NULL, 0);
    assert(sealed_begin(&bridge, ends[1], secret, true) == 0);
    guest.socket = ends[0];
    guest.sending = bridge.receiving;
    for (size_t done = 0; done < size; done += frame) {
        sealed_put(&guest, data + done, min_u64(frame, size - done));
        sealed_flush(&guest);
    }
    shutdown(ends[0], SHUT_WR);
    for (size_t taken; (taken = take_request(data)) > 0;)
        data += taken;
}

/* The first byte says who sends them, and in how many frames. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];

    if (size < 2 || size > 16 * KIB || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return 0;
    memset(&bridge, 0, offsetof(struct sealed, output));
    memset(&guest, 0, offsetof(struct sealed, output));
    if (data[0] % 8 == 0)
        as_stranger(ends, data + 1, size - 1);
    else
        as_guest(ends, data + 1, size - 1, size / (data[0] % 8) + 1);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
