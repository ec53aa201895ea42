/* The access patterns of io-bench: which bytes of a file a rank has, what they are, and the MPI-IO calls that
 * move them. Any MPI error ends the job. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

enum pattern {
    PATTERN_BLOCK,       /* Each rank has one contiguous part of a shared file. */
    PATTERN_INTERLEAVED, /* The ranks' pieces alternate. */
    PATTERN_SUBARRAY,    /* A 3-D array that is split along its rows, in one call. A piece is a rank's row. */
    PATTERN_FILES,       /* Each piece is a file of its own. */
    PATTERN_STEPS,       /* Each round of pieces is a shared file of its own. */
    PATTERN_COUNT
};

/* The array's planes have this many rows. */
#define SUBARRAY_ROWS 256

struct workload {
    MPI_Comm comm; /* The ranks that open a shared file. */
    enum pattern pattern;
    uint64_t piece;  /* Bytes; a multiple of 8. */
    uint64_t pieces; /* Of each rank. */
    bool collective;
    bool posix;   /* Only for PATTERN_FILES. */
    bool durable; /* A write ends only when the data is on disk. */
    int rank;
    int ranks;
};

/* `name` is the file's path, or the start of the files' paths. */
struct dataset {
    char name[4096];
    uint64_t seed;
};

/* Every word depends on the seed and on its place, so a stale or misplaced one shows. */
void workload_fill(const struct workload *work, const struct dataset *set, int owner, uint64_t *buffer);
bool workload_check(const struct workload *work, const struct dataset *set, int owner,
                    const uint64_t *buffer);

/* From before the first open to after the last close. Collective. */
void workload_write(const struct workload *work, const struct dataset *set, char *buffer);
void workload_read(const struct workload *work, const struct dataset *set, int owner, char *buffer);

/* Returns when the files are on disk, with or without UniviStor. Collective. */
void workload_settle(const struct workload *work, const struct dataset *set);
void workload_delete(const struct workload *work, const struct dataset *set);

/* A barrier that leaves the cores to others. */
void resting_barrier(void);

/* As a bulk-synchronous program does: each step is about a millisecond of arithmetic on 1 MiB, and then a
 * reduction. */
void workload_compute(uint64_t steps);
