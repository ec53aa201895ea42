/* posix-bench write|fwrite PIECE SIZE ROUNDS PATH: one process writes a file in pieces, and reads it back in
 * the same way. Prints lines like io-bench's, timed from before the open to after the close. A first round
 * does not count. */
#include "common/clock.h"
#include "common/value.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t piece;
static uint64_t size;
static const char *path;

static void require(bool holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static void move_by_descriptor(char *bytes, bool writing)
{
    const int fd = open(path, writing ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0666);

    for (uint64_t at = 0; at < size; at += piece)
        require((writing ? write(fd, bytes + at, piece) : read(fd, bytes + at, piece)) == (ssize_t)piece,
                path);
    require(close(fd) == 0, path);
}

static void move_by_stream(char *bytes, bool writing)
{
    FILE *stream = fopen(path, writing ? "w" : "r");

    require(stream, path);
    for (uint64_t at = 0; at < size; at += piece)
        require((writing ? fwrite(bytes + at, piece, 1, stream) : fread(bytes + at, piece, 1, stream)) == 1,
                path);
    require(fclose(stream) == 0, path);
}

int main(int argc, char **argv)
{
    uint64_t rounds = 0;

    if (argc != 6 || !parse_size(argv[2], &piece) || !parse_size(argv[3], &size) ||
        !parse_count(argv[4], &rounds) || piece < 8 || size < piece)
        return 2;
    void (*move)(char *, bool) = strcmp(argv[1], "fwrite") == 0 ? move_by_stream : move_by_descriptor;
    path = argv[5];
    size -= size % piece;
    uint64_t *words = aligned_alloc(4096, size + 4096 - size % 4096);
    require(words, "memory");
    for (uint64_t round = 0; round <= rounds; round++) {
        for (uint64_t i = 0; i < size / 8; i++)
            words[i] = i << 8 | round;
        for (int writing = 1; writing >= 0; writing--) {
            if (!writing)
                memset(words, 0, size);
            const double start = seconds_now();
            move((char *)words, writing);
            if (round > 0)
                printf("%s %.6f %ju\n", writing ? "write" : "read", seconds_now() - start, (uintmax_t)size);
        }
        for (uint64_t i = 0; i < size / 8; i++)
            require(words[i] == (i << 8 | round), "wrong bytes were read");
        require(unlink(path) == 0, path);
    }
    free(words);
    return 0;
}
