/* babble SOCKET KIND: says something wrong to a server that a test has started, and prints the errno of the
 * answer. babble SOCKET listen: answers clients as a server of the next protocol version would. babble SOCKET
 * SEED: sends well-framed requests with random fields, and fails if the server hangs up for good. */
#include "protocol/wire.h"
#include "tests/programs/pattern.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { CONNECTIONS = 200, REQUESTS = 20, WORDS = 32 };

static struct sockaddr_un address = {.sun_family = AF_UNIX};

static int call_server(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        exit(1);
    return fd;
}

static void say(int fd, struct wire_header header, const void *body, size_t length, int file)
{
    wire_send(fd, (struct iovec[]){{&header, sizeof header}, {(void *)body, length}}, 2, &file, file >= 0);
}

static int pose_as_next_version(void)
{
    struct wire_header header = wire_header_make(MESSAGE_hello, 1, 0);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    header.version++;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, 1) != 0)
        return 1;
    for (;;)
        say(accept(fd, NULL, NULL), header, NULL, 0, -1);
}

/* Small numbers are the ids that exist. */
static int send_random(uint64_t dice)
{
    uint64_t words[WORDS];
    int file = open("babbled", O_RDWR | O_CREAT, 0600);

    for (int connection = 0; connection < CONNECTIONS; connection++) {
        int fd = call_server();
        struct wire_header reply;

        say(fd, wire_header_make(MESSAGE_hello, 1, sizeof(struct hello_message)),
            &(struct hello_message){.role = 1}, sizeof(struct hello_message), -1);
        if (read(fd, &reply, sizeof reply) != sizeof reply)
            return 1;
        for (int i = 0; i < REQUESTS;) {
            enum message_type type = (dice = scramble(dice + 1)) % MESSAGE_TYPES;
            struct wire_header header =
                wire_header_make(type, 0, wire_fields_size(type) + dice / 256 % 3 * 16);

            for (int word = 0; word < WORDS; word++)
                words[word] = (dice = scramble(dice + 1)) % 4
                                  ? dice / 4 % (dice % 8 < 4 ? 4 : 8 * connection + 8)
                                  : dice;
            if (wire_check_request(&header, FROM_CLIENT) != 0 || type == MESSAGE_stop ||
                type == MESSAGE_stage)
                continue;
            say(fd, header, words, header.length, wire_carries_file(type) ? file : -1);
            i++;
        }
        close(fd);
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct wire_header header = wire_header_make(MESSAGE_hello, 1, sizeof(struct hello_message));

    if (argc != 3)
        return 2;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
    if (strcmp(argv[2], "listen") == 0)
        return pose_as_next_version();
    if (strcmp(argv[2], "version") == 0)
        header.version++;
    else if (strcmp(argv[2], "large") == 0)
        header.length = MAX_REQUEST_BYTES + 1;
    else if (strcmp(argv[2], "type") == 0)
        header.type = MESSAGE_dismiss;
    else if (strcmp(argv[2], "unannounced") == 0)
        header.type = MESSAGE_stop;
    else
        return send_random(strtoull(argv[2], NULL, 10));

    int fd = call_server();
    say(fd, header, &(struct hello_message){0}, sizeof(struct hello_message), -1);
    return read(fd, &header, sizeof header) != sizeof header || puts(strerror(-header.status)) < 0;
}
