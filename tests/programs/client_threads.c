/* client_threads PATH ROUNDS: threads share one client and one file, without MPI, so that ThreadSanitizer
 * sees nothing but our code. Each thread rewrites blocks of its own and reads those of the others; a block
 * must never be older than its owner has announced. The file ends up as pattern ROUNDS. */
#include "client/client.h"
#include "common/log.h"
#include "tests/programs/pattern.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 4, BLOCKS = 64, BLOCK_BYTES = 40000 };

struct shared {
    struct settings settings;
    struct client *client;
    struct client_file *file;
    const char *path;
    int rounds;
    _Atomic int next_thread;
    _Atomic int started[BLOCKS], finished[BLOCKS]; /* The round of each block's latest write. */
};

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "client_threads: %s\n", what);
        _exit(1);
    }
}

static void must(int error)
{
    require(error == 0, error ? explanation(error) : "");
}

static struct client_file *create(struct shared *shared, const char *path)
{
    struct client_file *file;
    struct open_request request = {.path = path,
                                   .flags = OPEN_READ | OPEN_WRITE | OPEN_CREATE,
                                   .permissions = 0666,
                                   .settings = &shared->settings};
    must(client_open(shared->client, &request, &file));
    return file;
}

static void write_block(struct client_file *file, uint64_t block, int round)
{
    char bytes[BLOCK_BYTES];
    struct piece piece = {.offset = block * BLOCK_BYTES, .length = BLOCK_BYTES, .memory = bytes, .count = 1};

    pattern_fill(bytes, round, piece.offset, BLOCK_BYTES);
    must(client_write(file, &piece, 1));
}

static void read_block(struct client_file *file, uint64_t block, char *bytes)
{
    struct piece piece = {.offset = block * BLOCK_BYTES, .length = BLOCK_BYTES, .count = 1};
    uint64_t done;

    piece.memory = bytes;
    must(client_read(file, &piece, 1, &done));
    require(done == BLOCK_BYTES, "a read came back short");
}

/* A read that meets a write may mix the two, but each byte is of a round from `oldest` to `newest`. */
static void check_block(const char *bytes, uint64_t block, int oldest, int newest)
{
    char expected[BLOCK_BYTES];
    bool explained[BLOCK_BYTES] = {0};

    for (int round = oldest; round <= newest; round++) {
        pattern_fill(expected, round, block * BLOCK_BYTES, BLOCK_BYTES);
        if (memcmp(bytes, expected, BLOCK_BYTES) == 0)
            return;
        for (int i = 0; i < BLOCK_BYTES; i++)
            explained[i] |= bytes[i] == expected[i];
    }
    require(!memchr(explained, false, BLOCK_BYTES), "a read gave stale or foreign bytes");
}

static void use_own_file(struct shared *shared, int thread, int round)
{
    char path[PATH_MAX], bytes[BLOCK_BYTES];

    snprintf(path, sizeof path, "%s.%d", shared->path, thread);
    struct client_file *file = create(shared, path);
    write_block(file, 0, round);
    read_block(file, 0, bytes);
    check_block(bytes, 0, round, round);
    must(client_close(file));
    must(client_delete(shared->client, path));
}

static void *work(void *argument)
{
    struct shared *shared = argument;
    int thread = shared->next_thread++;
    char bytes[BLOCK_BYTES];
    uint64_t size;

    for (int round = 1; round <= shared->rounds; round++) {
        for (int block = thread; block < BLOCKS; block += THREADS) {
            atomic_store_explicit(&shared->started[block], round, memory_order_relaxed);
            write_block(shared->file, block, round);
            atomic_store(&shared->finished[block], round);

            uint64_t other = scramble((uint64_t)round * BLOCKS + block) % BLOCKS;
            int oldest = shared->finished[other];
            read_block(shared->file, other, bytes);
            check_block(bytes, other, oldest, shared->started[other]);
        }
        must(client_size(shared->file, &size));
        require(size == (uint64_t)BLOCKS * BLOCK_BYTES, "the size is wrong");
        use_own_file(shared, thread, round);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static struct shared shared;
    struct client_identity identity = {.role = ROLE_APPLICATION, .job = (uint64_t)getpid(), .node_size = 1};
    pthread_t threads[THREADS];

    require(argc == 3, "usage: client_threads PATH ROUNDS");
    shared.path = argv[1];
    shared.rounds = (int)parse_bytes(argv[2]);
    must(settings_load(&shared.settings, true));
    must(client_connect(&shared.settings, &identity, 0, &shared.client));
    shared.file = create(&shared, shared.path);
    must(client_resize(shared.file, (uint64_t)BLOCKS * BLOCK_BYTES, false));

    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, work, &shared) == 0, "no thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    must(client_close(shared.file));
    client_disconnect(shared.client);
    return 0;
}
