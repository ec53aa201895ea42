/* How long a file takes to pass from one program to another on the same node: from the producer's call of
 * MPI_File_close to the return of the consumer's MPI_File_open on its slowest rank.
 *
 *     handoff produce ROUNDS &  handoff consume ROUNDS
 *
 * And from the SIGKILL of the last rank of a program that has the file open, to the return of a writer's
 * open.
 *
 *     handoff die-writing|die-reading ROUND &  handoff inherit ROUND
 *
 * The second program prints one time in milliseconds for each round. */
#include "common/clock.h"

#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAYLOAD_BYTES (1 << 20)

/* Long enough for the consumer to be asleep in its open, and for the servers to be idle. */
#define PAUSE_MICROSECONDS 50000
#define SECONDS_TO_LIVE 0.2

static int rank;

static void produce(const char *path)
{
    static char payload[PAYLOAD_BYTES];
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, (MPI_Offset)rank * PAYLOAD_BYTES, payload, PAYLOAD_BYTES, MPI_BYTE,
                      MPI_STATUS_IGNORE);
    usleep(PAUSE_MICROSECONDS);
    MPI_Barrier(MPI_COMM_WORLD);

    double closing = seconds_now();
    if (rank == 0)
        MPI_File_write_at(file, 0, &closing, 1, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    usleep(PAUSE_MICROSECONDS / 5);
}

static void consume(const char *path)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    double opened = seconds_now();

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

/* The time of death goes into a plain file, before the wait that leads up to it. */
static void die_holding(const char *path, int mode)
{
    MPI_File file;
    int ranks;

    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file);
    if (rank == ranks - 1) {
        double death = seconds_now() + SECONDS_TO_LIVE;
        FILE *note = fopen("death.new", "w");
        if (!note || fwrite(&death, sizeof death, 1, note) != 1 || fclose(note) != 0 ||
            rename("death.new", "death") != 0)
            MPI_Abort(MPI_COMM_WORLD, 1);
        sleep_seconds(death - seconds_now());
        raise(SIGKILL);
    }
    pause();
}

static void die_writing(const char *path)
{
    die_holding(path, MPI_MODE_WRONLY);
}

static void die_reading(const char *path)
{
    die_holding(path, MPI_MODE_RDONLY);
}

static void inherit(const char *path)
{
    MPI_File file;
    FILE *note;
    double death = 0;

    while (!(note = fopen("death", "r")))
        usleep(1000);
    if (fread(&death, sizeof death, 1, note) != 1 || fclose(note) != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    double opened = seconds_now();
    MPI_File_close(&file);
    if (rank == 0 && unlink("death") == 0)
        printf("%.3f\n", (opened - death) * 1e3);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(const char *path);
        bool every_round;
    } roles[] = {{"produce", produce, true},          {"consume", consume, true},
                 {"die-writing", die_writing, false}, {"die-reading", die_reading, false},
                 {"inherit", inherit, false},         {NULL, NULL, false}};
    long rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    size_t role = 0;

    while (rounds > 0 && roles[role].name && strcmp(argv[1], roles[role].name) != 0)
        role++;
    if (rounds <= 0 || !roles[role].name) {
        fputs("usage: handoff produce|consume|die-writing|die-reading|inherit NUMBER\n", stderr);
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (long round = roles[role].every_round ? 1 : rounds; round <= rounds; round++) {
        char path[32];
        snprintf(path, sizeof path, "handoff_%ld", round);
        roles[role].play(path);
    }
    return MPI_Finalize();
}
