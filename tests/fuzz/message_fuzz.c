/* Any bytes as a client's stream, arriving in any pieces: a request that passes the check is of a type that
 * the server has a handler for, and holds all the fields which that handler reads. */
#include "protocol/wire.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct {
    size_t size;
    unsigned rules;
} declared[] = {
#define MESSAGE(name, who, ...) {sizeof(struct name##_message), (who)},
#include "protocol/messages.def"
#include "protocol/remote.def"
#undef MESSAGE
};

static bool receive(int socket, void *into, size_t length, size_t piece, int fds[MAX_DESCRIPTORS])
{
    for (size_t done = 0; done < length;) {
        ssize_t got = wire_receive(socket, (char *)into + done, min_u64(piece, length - done), fds);
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

static bool take_request(int socket, size_t piece, int fds[MAX_DESCRIPTORS])
{
    struct wire_header header;

    if (!receive(socket, &header, sizeof header, piece, fds))
        return false;
    if (wire_check_request(&header, FROM_PEER) == 0)
        assert(declared[header.type].rules & FROM_PEER && header.length >= declared[header.type].size);
    if (wire_check_request(&header, FROM_CLIENT) != 0)
        return false;
    assert(header.version == WIRE_VERSION && !header.is_reply && declared[header.type].rules & FROM_CLIENT);
    assert(header.length >= declared[header.type].size && header.length <= MAX_REQUEST_BYTES);
    assert(!wire_goes_home(header.type) || wire_fields_size(header.type) >= sizeof(uint64_t));

    char *body = malloc(header.length);
    bool whole = receive(socket, body, header.length, piece, fds);
    free(body);
    return whole;
}

/* Among the descriptors where a leaked one would land. */
static int count_open(int newest)
{
    int count = 0;
    for (int fd = newest; fd < newest + 8; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* The first byte gives the size of the pieces, and the second how many descriptors come with each half. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2], fds[MAX_DESCRIPTORS] = {-1, -1};

    if (size < 4 || size > 32 * KIB || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return 0;
    int open_before = count_open(ends[1]);

    struct iovec halves[] = {{(void *)(data + 2), size / 2 - 1},
                             {(void *)(data + size / 2 + 1), (size - 1) / 2}};
    for (int i = 0; i < 2; i++)
        wire_send(ends[0], &halves[i], 1, (int[]){STDERR_FILENO, STDERR_FILENO}, (data[1] >> 4 * i) % 3);
    shutdown(ends[0], SHUT_WR);
    while (take_request(ends[1], 1 + (size_t)data[0] * data[0], fds))
        continue;

    for (int i = 0; i < MAX_DESCRIPTORS; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    assert(count_open(ends[1]) == open_before);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
