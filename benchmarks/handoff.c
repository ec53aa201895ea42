/* How long a file takes to pass from one program to another on the same node: from the producer's call of
 * MPI_File_close to the return of the consumer's MPI_File_open on its slowest rank.
 *
 *     handoff produce ROUNDS &  handoff consume ROUNDS
 *
 * The consumer prints one time in milliseconds for each round. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PAYLOAD_BYTES (1 << 20)

/* Long enough for the consumer to be asleep in its open, and for the servers to be idle. */
#define PAUSE_MICROSECONDS 50000

static int rank;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void produce(const char *path)
{
    static char payload[PAYLOAD_BYTES];
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, (MPI_Offset)rank * PAYLOAD_BYTES, payload, PAYLOAD_BYTES, MPI_BYTE,
                      MPI_STATUS_IGNORE);
    usleep(PAUSE_MICROSECONDS);
    MPI_Barrier(MPI_COMM_WORLD);

    double closing = now();
    if (rank == 0)
        MPI_File_write_at(file, 0, &closing, 1, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    usleep(PAUSE_MICROSECONDS / 5);
}

static void consume(const char *path)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    double opened = now();

    double closing = 0;
    double last_opened = 0;
    MPI_File_read_at(file, 0, &closing, 1, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Reduce(&opened, &last_opened, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (closing <= 0) {
        fprintf(stderr, "handoff: %s opened before it was written. Set ENABLE_WORKFLOW=1.\n", path);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0)
        printf("%.3f\n", (last_opened - closing) * 1e3);
}

int main(int argc, char **argv)
{
    bool producer = argc == 3 && strcmp(argv[1], "produce") == 0;
    long rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (rounds <= 0 || (!producer && strcmp(argv[1], "consume") != 0)) {
        fputs("usage: handoff produce|consume ROUNDS\n", stderr);
        return 2;
    }

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (long round = 0; round < rounds; round++) {
        char path[32];
        snprintf(path, sizeof path, "handoff_%ld", round);
        (producer ? produce : consume)(path);
    }
    return MPI_Finalize();
}
