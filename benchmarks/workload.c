#include "benchmarks/workload.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t offset_of(const struct workload *work, int owner, uint64_t piece)
{
    bool contiguous = work->pattern == PATTERN_BLOCK || work->pattern == PATTERN_FILES;
    return (contiguous ? owner * work->pieces + piece : piece * work->ranks + owner) * work->piece;
}

#define WORD_STEP 0x9e3779b97f4a7c15

static uint64_t first_word(const struct workload *work, const struct dataset *set, int owner, uint64_t piece)
{
    return (set->seed << 44 ^ offset_of(work, owner, piece) / 8) * WORD_STEP;
}

void workload_fill(const struct workload *work, const struct dataset *set, int owner, uint64_t *buffer)
{
    uint64_t words = work->piece / 8;
    for (uint64_t piece = 0; piece < work->pieces; piece++) {
        uint64_t word = first_word(work, set, owner, piece);
        for (uint64_t i = 0; i < words; i++, word += WORD_STEP)
            *buffer++ = word;
    }
}

bool workload_check(const struct workload *work, const struct dataset *set, int owner, const uint64_t *buffer)
{
    uint64_t words = work->piece / 8;
    uint64_t wrong = 0;
    for (uint64_t piece = 0; piece < work->pieces; piece++) {
        uint64_t word = first_word(work, set, owner, piece);
        for (uint64_t i = 0; i < words; i++, word += WORD_STEP)
            wrong |= *buffer++ ^ word;
    }
    return wrong == 0;
}

static bool has_many_files(const struct workload *work)
{
    return work->pattern == PATTERN_FILES || work->pattern == PATTERN_STEPS;
}

struct path {
    char text[4200];
};

static struct path path_of(const struct workload *work, const struct dataset *set, int owner, uint64_t piece)
{
    struct path path;
    if (has_many_files(work))
        snprintf(path.text, sizeof path.text, "%s.%d.%" PRIu64, set->name,
                 work->pattern == PATTERN_FILES ? owner : 0, piece);
    else
        snprintf(path.text, sizeof path.text, "%s", set->name);
    return path;
}

static MPI_File open_file(const struct workload *work, const char *path, bool writing)
{
    MPI_Info hints = MPI_INFO_NULL;
    if (writing && work->durable) {
        MPI_Info_create(&hints);
        MPI_Info_set(hints, "univistor_flush", "sync");
    }
    MPI_File file;
    MPI_File_open(work->pattern == PATTERN_FILES ? MPI_COMM_SELF : work->comm, path,
                  writing ? MPI_MODE_CREATE | MPI_MODE_WRONLY : MPI_MODE_RDONLY, hints, &file);
    if (hints != MPI_INFO_NULL)
        MPI_Info_free(&hints);
    return file;
}

static void close_file(const struct workload *work, MPI_File file, bool writing)
{
    if (writing && work->durable)
        MPI_File_sync(file);
    MPI_File_close(&file);
}

static void move_piece(const struct workload *work, MPI_File file, uint64_t offset, char *buffer,
                       bool writing)
{
    MPI_Offset at = (MPI_Offset)offset;
    int length = (int)work->piece;
    if (writing)
        (work->collective ? MPI_File_write_at_all : MPI_File_write_at)(file, at, buffer, length, MPI_BYTE,
                                                                       MPI_STATUS_IGNORE);
    else
        (work->collective ? MPI_File_read_at_all : MPI_File_read_at)(file, at, buffer, length, MPI_BYTE,
                                                                     MPI_STATUS_IGNORE);
}

static void move_subarray(const struct workload *work, MPI_File file, int owner, char *buffer, bool writing)
{
    int row = (int)(work->piece / sizeof(double));
    int planes = (int)(work->pieces / SUBARRAY_ROWS);
    MPI_Datatype part;
    MPI_Type_create_subarray(3, (int[]){planes, SUBARRAY_ROWS, row * work->ranks},
                             (int[]){planes, SUBARRAY_ROWS, row}, (int[]){0, 0, row * owner}, MPI_ORDER_C,
                             MPI_DOUBLE, &part);
    MPI_Type_commit(&part);
    MPI_File_set_view(file, 0, MPI_DOUBLE, part, "native", MPI_INFO_NULL);
    int count = planes * SUBARRAY_ROWS * row;
    if (writing)
        (work->collective ? MPI_File_write_all : MPI_File_write)(file, buffer, count, MPI_DOUBLE,
                                                                 MPI_STATUS_IGNORE);
    else
        (work->collective ? MPI_File_read_all : MPI_File_read)(file, buffer, count, MPI_DOUBLE,
                                                               MPI_STATUS_IGNORE);
    MPI_Type_free(&part);
}

static void move_file(const char *path, char *buffer, uint64_t length, bool writing)
{
    const int fd = writing ? open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666) : open(path, O_RDONLY);

    if (fd < 0 || (writing ? write(fd, buffer, length) : read(fd, buffer, length)) != (ssize_t)length ||
        close(fd) != 0) {
        perror(path);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void move_all(const struct workload *work, const struct dataset *set, int owner, char *buffer,
                     bool writing)
{
    if (work->posix) {
        for (uint64_t piece = 0; piece < work->pieces; piece++)
            move_file(path_of(work, set, owner, piece).text, buffer + piece * work->piece, work->piece,
                      writing);
        return;
    }
    if (has_many_files(work)) {
        uint64_t offset = work->pattern == PATTERN_STEPS ? owner * work->piece : 0;
        for (uint64_t piece = 0; piece < work->pieces; piece++) {
            MPI_File file = open_file(work, path_of(work, set, owner, piece).text, writing);
            move_piece(work, file, offset, buffer + piece * work->piece, writing);
            close_file(work, file, writing);
        }
        return;
    }
    MPI_File file = open_file(work, set->name, writing);
    if (work->pattern == PATTERN_SUBARRAY)
        move_subarray(work, file, owner, buffer, writing);
    else
        for (uint64_t piece = 0; piece < work->pieces; piece++)
            move_piece(work, file, offset_of(work, owner, piece), buffer + piece * work->piece, writing);
    close_file(work, file, writing);
}

void workload_write(const struct workload *work, const struct dataset *set, char *buffer)
{
    move_all(work, set, work->rank, buffer, true);
}

void workload_read(const struct workload *work, const struct dataset *set, int owner, char *buffer)
{
    move_all(work, set, owner, buffer, false);
}

void resting_barrier(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;)
        usleep(1000);
}

static void for_own_files(const struct workload *work, const struct dataset *set,
                          void (*visit)(const char *path))
{
    resting_barrier();
    if (work->pattern == PATTERN_FILES || work->rank == 0)
        for (uint64_t piece = 0; piece < (has_many_files(work) ? work->pieces : 1); piece++)
            visit(path_of(work, set, work->rank, piece).text);
    resting_barrier();
}

/* Under UniviStor's guard, the open waits for the flush. */
static void settle_file(const char *path)
{
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fsync(fd) != 0) {
        perror(path);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    close(fd);
}

static void delete_file(const char *path)
{
    MPI_File_delete(path, MPI_INFO_NULL);
}

void workload_settle(const struct workload *work, const struct dataset *set)
{
    for_own_files(work, set, settle_file);
}

void workload_delete(const struct workload *work, const struct dataset *set)
{
    for_own_files(work, set, delete_file);
    /* Or the next round would wait for the file system to free this one's blocks. */
    if (work->rank == 0) {
        char *path = strdup(set->name);
        int folder = path ? open(dirname(path), O_RDONLY | O_DIRECTORY) : -1;
        syncfs(folder);
        close(folder);
        free(path);
    }
    resting_barrier();
}

void workload_compute(uint64_t steps)
{
    static double field[(1 << 20) / sizeof(double)];
    double value = 1;

    for (uint64_t step = 0; step < steps; step++) {
        for (int sweep = 0; sweep < 4; sweep++)
            for (size_t i = 0; i < sizeof field / sizeof *field; i++)
                field[i] = value = 0.5 * value + 0.25 * field[i] + 1;
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
}
