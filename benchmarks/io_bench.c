/* Times one MPI-IO access pattern. It knows nothing of UniviStor but one hint, so it measures stock ROMIO
 * too. */
#include "benchmarks/workload.h"
#include "common/range.h"
#include "common/value.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: io-bench [FLAG...] PATH\n"
    "Writes, then reads and checks the next rank's data. Prints 'write SECONDS BYTES' and 'read SECONDS "
    "BYTES'\n"
    "for each round, timed from before the open to after the close on the slowest rank.\n"
    "  --pattern NAME   block, interleaved, subarray, files or steps (block)\n"
    "  --piece SIZE     bytes of one call, row or file; a multiple of 8 (1M)\n"
    "  --size SIZE      bytes of each rank (512M)\n"
    "  --rounds N       rounds that count (5)\n"
    "  --cold           no warm-up round before them\n"
    "  --collective     collective calls\n"
    "  --posix          with the pattern files: open, write, read and close\n"
    "  --durable        a write ends only when the data is on disk\n"
    "  --settle         wait for the disk between the write and the read, untimed\n"
    "  --overlap        write each round right after an untimed write of another file\n"
    "  --write-only     no reads\n"
    "  --lone-reader    only rank 0 reads, while the others sleep\n"
    "  --keep           leave the last round's file, as PATH\n"
    "  --memcpy         copy the pieces within the rank's own memory instead\n"
    "  --compute N      print 'alone' and 'beside', the time of N steps of computing before and after the "
    "write\n";

struct options {
    struct workload work;
    uint64_t rounds;
    uint64_t compute_steps;
    int cold, settle, overlap, write_only, lone_reader, keep, only_copy;
    const char *path;
};

static bool parse_pattern(const char *text, enum pattern *pattern)
{
    static const char *const names[PATTERN_COUNT] = {"block", "interleaved", "subarray", "files", "steps"};
    for (*pattern = 0; *pattern < PATTERN_COUNT; (*pattern)++)
        if (strcmp(text, names[*pattern]) == 0)
            return true;
    return false;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    int collective = 0;
    int durable = 0;
    int posix = 0;
    const struct option flags[] = {
        {"pattern", required_argument, NULL, 'p'},
        {"piece", required_argument, NULL, 'b'},
        {"size", required_argument, NULL, 's'},
        {"rounds", required_argument, NULL, 'r'},
        {"compute", required_argument, NULL, 'c'},
        {"collective", no_argument, &collective, 1},
        {"posix", no_argument, &posix, 1},
        {"durable", no_argument, &durable, 1},
        {"cold", no_argument, &options->cold, 1},
        {"settle", no_argument, &options->settle, 1},
        {"overlap", no_argument, &options->overlap, 1},
        {"write-only", no_argument, &options->write_only, 1},
        {"lone-reader", no_argument, &options->lone_reader, 1},
        {"keep", no_argument, &options->keep, 1},
        {"memcpy", no_argument, &options->only_copy, 1},
        {0},
    };
    struct workload *work = &options->work;
    uint64_t size = 512 * MIB;
    work->piece = MIB;
    options->rounds = 5;
    opterr = work->rank == 0;
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        bool understood = flag == 0 || (flag == 'p' && parse_pattern(optarg, &work->pattern)) ||
                          (flag == 'b' && parse_size(optarg, &work->piece)) ||
                          (flag == 's' && parse_size(optarg, &size)) ||
                          (flag == 'r' && parse_count(optarg, &options->rounds)) ||
                          (flag == 'c' && parse_count(optarg, &options->compute_steps));
        if (!understood)
            return false;
    }
    if (optind != argc - 1 || work->piece == 0 || work->piece % 8 != 0 || work->piece > INT_MAX)
        return false;
    options->path = argv[optind];
    work->collective = collective;
    work->durable = durable;
    work->posix = posix;
    work->pieces = size / work->piece;
    if (work->pattern == PATTERN_SUBARRAY)
        work->pieces = size / 8 <= INT_MAX ? round_down(work->pieces, SUBARRAY_ROWS) : 0;
    return work->pieces > 0 && options->rounds > 0 && (!posix || work->pattern == PATTERN_FILES);
}

static double start_clock(const struct workload *work)
{
    MPI_Barrier(work->comm);
    return MPI_Wtime();
}

/* `what` is NULL in the warm-up round. */
static void report(const struct workload *work, const char *what, double start)
{
    double seconds = MPI_Wtime() - start;
    int ranks;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, work->comm);
    MPI_Comm_size(work->comm, &ranks);
    if (what && work->rank == 0)
        printf("%s %.6f %.0f\n", what, seconds, (double)(work->piece * work->pieces) * ranks);
}

static void compute(const struct options *options, const char *what)
{
    if (options->compute_steps == 0)
        return;
    const double start = start_clock(&options->work);
    workload_compute(options->compute_steps);
    report(&options->work, what, start);
}

static void copy_round(const struct workload *work, const char *from, char *to, bool counts)
{
    double start = start_clock(work);
    for (uint64_t at = 0; at < work->pieces * work->piece; at += work->piece)
        memcpy(to + at, from + at, work->piece);
    report(work, counts ? "copy" : NULL, start);
}

static void read_round(const struct workload *work, const struct dataset *set, char *buffer, bool counts)
{
    int owner = (work->rank + 1) % work->ranks;
    /* A read that did nothing must not pass, as it would for a lone rank, whose buffer holds the answer. */
    memset(buffer, 0, work->pieces * work->piece);
    double start = start_clock(work);
    workload_read(work, set, owner, buffer);
    report(work, counts ? "read" : NULL, start);
    if (!workload_check(work, set, owner, (const uint64_t *)buffer)) {
        fprintf(stderr, "io-bench: rank %d read wrong bytes from %s\n", work->rank, set->name);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void io_round(const struct options *options, uint64_t round, char *buffer)
{
    const struct workload *work = &options->work;
    bool counts = round > 0;
    struct dataset set = {.seed = round + 1};
    struct dataset previous = set;
    snprintf(set.name, sizeof set.name, "%s", options->path);
    snprintf(previous.name, sizeof previous.name, "%s.previous", options->path);

    workload_fill(work, &set, work->rank, (uint64_t *)buffer);
    compute(options, counts ? "alone" : NULL);
    if (options->overlap)
        workload_write(work, &previous, buffer);
    double start = start_clock(work);
    workload_write(work, &set, buffer);
    report(work, counts ? "write" : NULL, start);
    compute(options, counts ? "beside" : NULL);

    if (options->settle)
        workload_settle(work, &set);
    if (options->lone_reader) {
        struct workload alone = *work;
        alone.comm = MPI_COMM_SELF;
        if (work->rank == 0)
            read_round(&alone, &set, buffer, counts);
        resting_barrier();
    } else if (!options->write_only) {
        read_round(work, &set, buffer, counts);
    }
    if (options->overlap)
        workload_delete(work, &previous);
    if (!options->keep || round < options->rounds)
        workload_delete(work, &set);
}

int main(int argc, char **argv)
{
    struct options options = {0};
    struct workload *work = &options.work;
    MPI_Init(&argc, &argv);
    work->comm = MPI_COMM_WORLD;
    MPI_Comm_rank(MPI_COMM_WORLD, &work->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &work->ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (!parse_options(argc, argv, &options)) {
        if (work->rank == 0)
            fputs(usage, stderr);
        MPI_Finalize();
        return 2;
    }

    uint64_t size = work->pieces * work->piece;
    char *buffer = aligned_alloc(4 * KIB, round_up(options.only_copy ? 2 * size : size, 4 * KIB));
    if (!buffer) {
        perror("io-bench");
        return MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (options.only_copy)
        memset(buffer, 1, 2 * size);
    for (uint64_t round = options.cold; round <= options.rounds; round++) {
        if (options.only_copy)
            copy_round(work, buffer, buffer + size, round > 0);
        else
            io_round(&options, round, buffer);
    }
    free(buffer);
    return MPI_Finalize();
}
