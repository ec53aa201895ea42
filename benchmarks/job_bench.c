/* A job that computes and writes checkpoints in turns. It knows nothing of UniviStor. */
#include "benchmarks/workload.h"
#include "common/range.h"
#include "common/value.h"

#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "usage: job-bench STEPS WORK SIZE [PATH]\n"
    "Each step is WORK rounds of computing, and then a checkpoint of SIZE bytes in all, as the shared file "
    "PATH.STEP.\n"
    "Without PATH it writes nothing. Prints 'compute SECONDS' and 'checkpoint SECONDS' for each step.\n";

static void report(const struct workload *work, const char *what, double *since)
{
    MPI_Barrier(work->comm);
    if (work->rank == 0)
        printf("%s %.6f\n", what, MPI_Wtime() - *since);
    *since = MPI_Wtime();
}

int main(int argc, char **argv)
{
    struct workload work = {.comm = MPI_COMM_WORLD, .pattern = PATTERN_BLOCK, .piece = MIB};
    struct dataset set = {.seed = 1};
    uint64_t steps, rounds, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(work.comm, &work.rank);
    MPI_Comm_size(work.comm, &work.ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (argc < 4 || argc > 5 || !parse_count(argv[1], &steps) || !parse_count(argv[2], &rounds) ||
        !parse_size(argv[3], &size)) {
        if (work.rank == 0)
            fputs(usage, stderr);
        MPI_Finalize();
        return 2;
    }
    work.pieces = max_u64(1, size / MIB / (uint64_t)work.ranks);
    char *buffer = aligned_alloc(4 * KIB, work.pieces * MIB);
    if (!buffer) {
        perror("job-bench");
        return MPI_Abort(work.comm, 1);
    }
    workload_fill(&work, &set, work.rank, (uint64_t *)buffer);
    MPI_Barrier(work.comm);
    double since = MPI_Wtime();
    for (uint64_t step = 1; step <= steps; step++) {
        workload_compute(rounds);
        report(&work, "compute", &since);
        if (!argv[4])
            continue;
        snprintf(set.name, sizeof set.name, "%s.%ju", argv[4], (uintmax_t)step);
        workload_write(&work, &set, buffer);
        report(&work, "checkpoint", &since);
    }
    free(buffer);
    return MPI_Finalize();
}
