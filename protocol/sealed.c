#include "protocol/sealed.h"

#include "common/log.h"
#include "protocol/wire.h"

#include <dlfcn.h>
#include <netinet/tcp.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <nettle/version.h>
#include <stdatomic.h>
#include <sys/random.h>

#define NETTLE_LIBRARY                                                                                       \
    (NETTLE_VERSION_MINOR >= 6   ? "libnettle.so.8"                                                          \
     : NETTLE_VERSION_MINOR == 5 ? "libnettle.so.7"                                                          \
                                 : "libnettle.so.6")
#define KEEPALIVE_PROBES 3

_Static_assert(NETTLE_VERSION_MAJOR == 3, "the calls and the library's name are those of Nettle 3");

/* Every release keeps the first two fields. */
struct greeting {
    uint16_t magic;
    uint16_t version;
    unsigned char random[28];
};

struct frame_header {
    uint32_t length;
    unsigned char tag[UMAC64_DIGEST_SIZE];
};

#define NETTLE_CALLS                                                                                         \
    CALL(hmac_sha256_set_key)                                                                                \
    CALL(hmac_sha256_update)                                                                                 \
    CALL(hmac_sha256_digest)                                                                                 \
    CALL(umac64_set_key)                                                                                     \
    CALL(umac64_update)                                                                                      \
    CALL(umac64_digest)                                                                                      \
    CALL(memeql_sec)

/* Threads that load Nettle at the same time store the same values here. A stream may be used by two
 * libraries, and each has its own table. */
static struct {
#define CALL(name) __typeof__(&nettle_##name) _Atomic nettle_##name;
    NETTLE_CALLS
#undef CALL
    atomic_bool is_loaded;
} nettle;

int sealed_load(void)
{
    if (nettle.is_loaded)
        return 0;
    void *library = dlopen(NETTLE_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return explain(-ELIBACC, "a bridge needs %s, which cannot be loaded. Install Nettle on this node",
                       NETTLE_LIBRARY);
#define CALL(name) nettle.nettle_##name = (__typeof__(&nettle_##name))dlsym(library, "nettle_" #name);
    NETTLE_CALLS
#undef CALL
    nettle.is_loaded = true;
    return 0;
}

/* Keepalive covers only an idle connection. TCP_USER_TIMEOUT would also end one whose other side merely does
 * not read, as a bridge that waits for room. */
static bool keeps_waiting(const struct sealed *stream, ssize_t result)
{
    struct tcp_info info;

    return result == -EAGAIN && stream->timeout > 0 &&
           getsockopt(stream->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           (info.tcpi_last_ack_recv < stream->timeout * 1000 ||
            info.tcpi_retransmits + info.tcpi_probes < KEEPALIVE_PROBES);
}

static int receive_all(const struct sealed *stream, void *into, size_t length)
{
    for (size_t done = 0; done < length;) {
        const ssize_t got = wire_receive(stream->socket, (char *)into + done, length - done, NULL);

        if (keeps_waiting(stream, got))
            continue;
        if (got <= 0)
            return got < 0 ? (int)got : -ECONNRESET;
        done += (size_t)got;
    }
    return 0;
}

int sealed_begin(struct sealed *stream, int socket, const unsigned char secret[SECRET_BYTES], bool is_bridge)
{
    struct greeting greetings[2]; /* The client's, and the bridge's. */
    struct greeting *mine = &greetings[is_bridge];
    struct greeting *theirs = &greetings[!is_bridge];
    unsigned char keys[2][UMAC_KEY_SIZE];
    struct hmac_sha256_ctx hmac;
    struct iovec part = {mine, sizeof *mine};
    int error = sealed_load();

    stream->socket = socket;
    *mine = (struct greeting){.magic = WIRE_MAGIC, .version = WIRE_VERSION};
    if (!error && getrandom(mine->random, sizeof mine->random, 0) != sizeof mine->random)
        error = -errno;
    error = error ? error : wire_send_all(socket, &part, 1, NULL);
    error = error ? error : receive_all(stream, theirs, sizeof *theirs);
    if (error || theirs->magic != WIRE_MAGIC)
        return error ? error : -EBADMSG;
    if (theirs->version != WIRE_VERSION)
        return explain(-EPROTO,
                       "the bridge speaks protocol version %u and this program version %u. Use the same "
                       "release of UniviStor for both",
                       theirs->version, WIRE_VERSION);
    nettle.hmac_sha256_set_key(&hmac, SECRET_BYTES, secret);
    nettle.hmac_sha256_update(&hmac, sizeof greetings, (const unsigned char *)greetings);
    nettle.hmac_sha256_digest(&hmac, sizeof keys, (unsigned char *)keys);
    nettle.umac64_set_key(&stream->sending, keys[is_bridge]);
    nettle.umac64_set_key(&stream->receiving, keys[!is_bridge]);
    return 0;
}

/* Nettle counts the nonce up with each tag. */
static int make_tag(struct umac64_ctx *direction, const unsigned char *bytes, uint32_t length,
                    unsigned char tag[UMAC64_DIGEST_SIZE])
{
    const int error = sealed_load();

    if (error)
        return error;
    nettle.umac64_update(direction, length, bytes);
    nettle.umac64_digest(direction, UMAC64_DIGEST_SIZE, tag);
    return 0;
}

static int send_frame(struct sealed *stream, const unsigned char *bytes, uint32_t length)
{
    struct frame_header header = {.length = length};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)bytes, length}};
    int error = make_tag(&stream->sending, bytes, length, header.tag);

    if (error)
        return error;
    while (keeps_waiting(stream, error = wire_send_all(stream->socket, parts, 2, NULL)))
        continue;
    return error;
}

int sealed_flush(struct sealed *stream)
{
    const uint32_t length = stream->gathered;

    stream->gathered = 0;
    return length > 0 ? send_frame(stream, stream->output, length) : 0;
}

int sealed_put(struct sealed *stream, const void *bytes, size_t length)
{
    int error = length > GATHERED_BYTES - stream->gathered ? sealed_flush(stream) : 0;

    if (!error && length > 0 && length <= GATHERED_BYTES) {
        memcpy(stream->output + stream->gathered, bytes, length);
        stream->gathered += (uint32_t)length;
        return 0;
    }
    for (size_t done = 0; !error && done < length; done += FRAME_BYTES)
        error = send_frame(stream, (const unsigned char *)bytes + done,
                           (uint32_t)min_u64(FRAME_BYTES, length - done));
    return error;
}

/* Receives one frame into `room` if it fits there, and else into the stream's input. Returns how much of
 * `room` it has filled. */
static int receive_frame(struct sealed *stream, unsigned char *room, size_t room_length)
{
    struct frame_header header;
    unsigned char tag[sizeof header.tag];
    int error = receive_all(stream, &header, sizeof header);

    if (error || header.length == 0 || header.length > FRAME_BYTES)
        return error ? error : -EBADMSG;
    unsigned char *into = header.length <= room_length ? room : stream->input;
    error = receive_all(stream, into, header.length);
    error = error ? error : make_tag(&stream->receiving, into, header.length, tag);
    if (error || !nettle.memeql_sec(tag, header.tag, sizeof tag))
        return error ? error : -EBADMSG;
    stream->start = 0;
    stream->end = into == room ? 0 : header.length;
    return into == room ? (int)header.length : 0;
}

int sealed_read(struct sealed *stream, void *into, size_t length)
{
    for (size_t done = 0; done < length;) {
        const size_t held = min_u64(length - done, stream->end - stream->start);
        const int got =
            held > 0 ? (int)held : receive_frame(stream, (unsigned char *)into + done, length - done);

        if (got < 0)
            return got;
        memcpy((char *)into + done, stream->input + stream->start, held);
        stream->start += (uint32_t)held;
        done += (size_t)got;
    }
    return 0;
}

void socket_limit_waits(int socket, time_t seconds)
{
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = seconds}, sizeof(struct timeval));
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = seconds}, sizeof(struct timeval));
}

void sealed_watch(struct sealed *stream, double timeout)
{
    const int socket = stream->socket;
    const int pause = (int)min_u64(INT16_MAX, (uint64_t)(timeout / (KEEPALIVE_PROBES + 1)) + 1);

    stream->timeout = timeout;
    socket_limit_waits(socket, timeout > 0 ? pause : 0);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){timeout > 0}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &pause, sizeof pause);
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &pause, sizeof pause);
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
}
