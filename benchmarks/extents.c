/* What a server's metadata service costs as a file grows to millions of extents: ranks write interleaved
 * blocks of 512 bytes, which cannot merge. Prints samples for benchmarks/run. */
#include "common/clock.h"
#include "common/stamp.h"
#include "metadata/leveldb_store.h"
#include "metadata/metadata.h"
#include "tests/simulation/random.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define BLOCK 512
#define RANKS 8
#define TURN 256 /* Blocks that one rank writes before the next gets the core. */
#define WINDOW 1024
#define RANDOM_LOOKUPS 100000

struct trial {
    struct metadata_file *file;
    uint64_t count;
    const char *label;
    uint64_t found;
    size_t peak_heap;
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "extents: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static void report(const struct trial *trial, const char *row, double value, const char *unit)
{
    printf("result\t%s\t%s extents\t%.1f\t%s\n", row, trial->label, value, unit);
}

static void sample_heap(struct trial *trial)
{
    struct mallinfo2 heap = mallinfo2();
    trial->peak_heap = max_u64(trial->peak_heap, heap.uordblks + heap.hblkhd);
}

static uint64_t address_of(const struct trial *trial, uint64_t block)
{
    return (block % RANKS * trial->count + block / RANKS) * BLOCK;
}

static void write_all(struct trial *trial)
{
    const uint64_t stripe = (uint64_t)RANKS * TURN;
    uint64_t tick = 0;
    double start = seconds_now();
    for (uint64_t first = 0; first < trial->count; first += stripe) {
        for (uint64_t rank = 0; rank < RANKS; rank++) {
            for (uint64_t block = first + rank; block < min_u64(first + stripe, trial->count);
                 block += RANKS) {
                struct extent extent = {block * BLOCK, BLOCK, address_of(trial, block),
                                        stamp_make(++tick, 0)};
                require(metadata_add(trial->file, &extent) == 0, "cannot add an extent");
            }
        }
        if (first % (256 * stripe) == 0)
            sample_heap(trial);
    }
    report(trial, "write", (seconds_now() - start) * 1e9 / (double)trial->count, "ns");
}

static void check(void *arg, int status, struct range window, const struct extent *extents, size_t count)
{
    struct trial *trial = arg;
    require(status == 0 && count == (window.end - window.start) / BLOCK, "a lookup failed");
    for (size_t i = 0; i < count; i++)
        require(extents[i].address == address_of(trial, window.start / BLOCK + i), "a lookup is wrong");
    trial->found += count;
}

static void read_in_order(struct trial *trial)
{
    double start = seconds_now();
    for (trial->found = 0; trial->found < trial->count;)
        metadata_lookup(trial->file, (struct range){trial->found * BLOCK, trial->count * BLOCK}, WINDOW,
                        check, trial);
    report(trial, "lookup in order, each extent", (seconds_now() - start) * 1e9 / (double)trial->count, "ns");
    sample_heap(trial);
}

static void read_at_random(struct trial *trial, const char *row, uint64_t width)
{
    uint64_t random = 1;
    uint64_t lookups = RANDOM_LOOKUPS / (1 + width / 128);
    double start = seconds_now();
    for (uint64_t i = 0; i < lookups; i++) {
        uint64_t offset = random_below(&random, trial->count) * BLOCK;
        metadata_lookup(trial->file, (struct range){offset, trial->count * BLOCK}, width, check, trial);
    }
    report(trial, row, (seconds_now() - start) * 1e9 / (double)lookups, "ns");
    sample_heap(trial);
}

static void do_nothing(void *arg, void *owner)
{
    (void)arg, (void)owner;
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage: extents COUNT LABEL MEMORY_MIB");
    struct trial trial = {.count = strtoull(argv[1], NULL, 10), .label = argv[2]};
    require(trial.count, "COUNT must be a number above 0");
    struct metadata_host host = {.drain = do_nothing};
    struct page_store store;
    require(leveldb_store_create("extent-index", &store) == 0, "out of memory");
    struct metadata *metadata = metadata_create(&host, &store, strtoull(argv[3], NULL, 10) * MIB);
    require(metadata && (trial.file = metadata_file_open(metadata, 1, &(uint16_t){0}, 1, true, NULL)),
            "out of memory");

    write_all(&trial);
    read_in_order(&trial);
    read_at_random(&trial, "lookup at random, 1,024 extents", WINDOW);
    read_at_random(&trial, "lookup at random, one extent", 1);
    report(&trial, "largest heap", (double)trial.peak_heap / MIB, "MiB");
    metadata_destroy(metadata);
    leveldb_store_destroy(&store);
    return EXIT_SUCCESS;
}
