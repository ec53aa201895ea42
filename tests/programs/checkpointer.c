/* checkpointer write WAY JOURNAL STEPS MILLISECONDS SIZE...: writes a checkpoint with one file of about each
 * size, retires the one before in that way, and sleeps, over and over. The journal's first line has the
 * process id of each rank. Each later line is a step, from 1, and the millisecond at which it was complete.
 *
 * checkpointer identify WAY PATH STEPS SIZE...: without MPI, prints "STEP FILE" if PATH is exactly one file
 * of one of the first STEPS checkpoints. Otherwise it says what is wrong, and exits with 1. */
#include "tests/programs/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_FILES = 8, MOST_RANKS = 16, MOST_SHORTFALL = 4 * KIB };

enum way { DELETE, DELETE_EACH, DELETE_FIRST, RENAME, FOLDER, REWRITE, TRUNCATE };
static const char *const way_names[] = {"delete", "delete_each", "delete_first", "rename",
                                        "folder", "rewrite",     "truncate"};

struct plan {
    enum way way;
    int steps;
    int files;
    int sizes[MOST_FILES];
};

struct name {
    char text[64];
};

static struct name folder_of(int step)
{
    struct name name;

    snprintf(name.text, sizeof name.text, "step_%d", step);
    return name;
}

static struct name name_of(enum way way, int step, int file)
{
    struct name name;

    if (way == DELETE || way == DELETE_EACH || way == FOLDER)
        snprintf(name.text, sizeof name.text, "step_%d%cf%d", step, way == FOLDER ? '/' : '.', file);
    else
        snprintf(name.text, sizeof name.text, "f%d", file);
    return name;
}

static uint64_t seed_of(int step, int file)
{
    return (uint64_t)step * MOST_FILES + (uint64_t)file;
}

/* A file that is overwritten without truncating cannot shrink, so it keeps one size. */
static int length_of(const struct plan *plan, int step, int file)
{
    return plan->sizes[file] -
           (plan->way == REWRITE ? 0 : (int)(scramble(seed_of(step, file)) % MOST_SHORTFALL));
}

/* The system call goes past the guard, so that looking cannot hasten a flush. */
static void require_same_inode(const char *path, uint64_t *inode)
{
    struct statx status = {0};

    REQUIRE(syscall(SYS_statx, AT_FDCWD, path, 0, STATX_INO, &status) == 0);
    if (*inode)
        REQUIRE_EQUAL(status.stx_ino, *inode);
    *inode = status.stx_ino;
}

/* The steps alternate between the two calls that delete a file. */
static void delete_file(enum way way, int step, int file)
{
    struct name name = name_of(way, step, file);

    if (step % 2)
        REQUIRE(unlink(name.text) == 0);
    else
        MPI_OK(MPI_File_delete(name.text, MPI_INFO_NULL));
}

static void write_file(const struct plan *plan, int step, int file, const char *path)
{
    int64_t length = length_of(plan, step, file);
    int64_t start = length * rank / ranks, end = length * (rank + 1) / ranks;
    MPI_File handle;

    /* HDF5 first opens the old file, to see whether it has that file open already. */
    if (plan->way == TRUNCATE && step > 1) {
        handle = open_file(MPI_COMM_WORLD, path, MPI_MODE_RDWR);
        MPI_OK(MPI_File_close(&handle));
    }
    handle = open_file(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR);
    if (plan->way == TRUNCATE) {
        MPI_OK(MPI_File_set_size(handle, 0));
        barrier();
    }
    write_pattern(handle, seed_of(step, file), start, (int)(end - start));
    MPI_OK(MPI_File_close(&handle));
}

static void replace_file(const struct plan *plan, int step, int file, uint64_t *inode)
{
    struct name name = name_of(plan->way, step, file), temporary;

    doing("step %d, %s", step, name.text);
    snprintf(temporary.text, sizeof temporary.text, "f%d.tmp", file);
    if (rank == 0 && plan->way == FOLDER && file == 0)
        REQUIRE(mkdir(folder_of(step).text, 0700) == 0);
    if (rank == 0 && plan->way == DELETE_FIRST && step > 1)
        delete_file(plan->way, step - 1, file);
    barrier();
    write_file(plan, step, file, plan->way == RENAME ? temporary.text : name.text);
    barrier();
    if (rank == 0 && plan->way == RENAME)
        REQUIRE(rename(temporary.text, name.text) == 0);
    if (rank == 0 && plan->way == DELETE_EACH && step > 1)
        delete_file(plan->way, step - 1, file);
    if (rank == 0 && (plan->way == REWRITE || plan->way == TRUNCATE))
        require_same_inode(name.text, inode);
}

static void delete_checkpoint(const struct plan *plan, int step)
{
    for (int file = 0; file < plan->files; file++)
        delete_file(plan->way, step, file);
    if (plan->way == FOLDER)
        REQUIRE(rmdir(folder_of(step).text) == 0);
}

/* Only rank 0 gets a journal. */
static FILE *start_journal(const char *path)
{
    int own = getpid(), pids[MOST_RANKS];

    REQUIRE(ranks <= MOST_RANKS);
    MPI_OK(MPI_Gather(&own, 1, MPI_INT, pids, 1, MPI_INT, 0, MPI_COMM_WORLD));
    if (rank != 0)
        return NULL;
    FILE *journal = fopen(path, "w");
    REQUIRE(journal);
    for (int i = 0; i < ranks; i++)
        fprintf(journal, "%d%c", pids[i], i + 1 < ranks ? ' ' : '\n');
    return journal;
}

/* The process ids leave the buffer with the first step, so a journal that is not empty has a step. */
static void note_step(FILE *journal, int step)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    fprintf(journal, "%d %lld\n", step, now.tv_sec * 1000LL + now.tv_nsec / 1000000);
    REQUIRE(fflush(journal) == 0);
}

static int write_checkpoints(const struct plan *plan, const char *journal_path, int milliseconds)
{
    uint64_t inodes[MOST_FILES] = {0};

    start_mpi(MPI_THREAD_SINGLE);
    FILE *journal = start_journal(journal_path);
    for (int step = 1; step <= plan->steps; step++) {
        if (step > 1)
            usleep(milliseconds * 1000);
        for (int file = 0; file < plan->files; file++)
            replace_file(plan, step, file, &inodes[file]);
        if (journal)
            note_step(journal, step);
        if (rank == 0 && (plan->way == DELETE || plan->way == FOLDER) && step > 1)
            delete_checkpoint(plan, step - 1);
    }
    REQUIRE(!journal || fclose(journal) == 0);
    return MPI_Finalize();
}

static int compare(const struct plan *plan, int step, int file, const char *got, ssize_t length)
{
    int expected_length = length_of(plan, step, file), same = 0;
    char *expected = allocate(expected_length);

    pattern_fill(expected, seed_of(step, file), 0, expected_length);
    bool exact = length == expected_length && memcmp(got, expected, length) == 0;
    while (!exact && same < length && same < expected_length && got[same] == expected[same])
        same++;
    free(expected);
    if (exact)
        printf("%d %d\n", step, file);
    else
        printf("only the first %d of the %d bytes of step %d\n", same, expected_length, step);
    return !exact;
}

static int identify(const struct plan *plan, const char *path)
{
    static char got[16 * MIB];
    char start[16];
    int fd = open(path, O_RDONLY);

    REQUIRE(fd >= 0);
    ssize_t length = read(fd, got, sizeof got);
    close(fd);
    REQUIRE(length >= 0);
    for (int step = 1; step <= plan->steps; step++) {
        for (int file = 0; file < plan->files; file++) {
            pattern_fill(start, seed_of(step, file), 0, sizeof start);
            if (memcmp(got, start, sizeof start) == 0)
                return compare(plan, step, file, got, length);
        }
    }
    puts(length ? "the start of no checkpoint" : "nothing");
    return 1;
}

int main(int argc, char **argv)
{
    bool writes = argc > 1 && strcmp(argv[1], "write") == 0;
    int first_size = writes ? 6 : 5;
    struct plan plan = {.files = argc - first_size};

    REQUIRE(plan.files >= 1 && plan.files <= MOST_FILES);
    while (plan.way < TRUNCATE && strcmp(argv[2], way_names[plan.way]) != 0)
        plan.way++;
    REQUIRE(strcmp(argv[2], way_names[plan.way]) == 0);
    plan.steps = (int)parse_bytes(argv[4]);
    for (int file = 0; file < plan.files; file++)
        plan.sizes[file] = (int)parse_bytes(argv[first_size + file]);
    return writes ? write_checkpoints(&plan, argv[3], (int)parse_bytes(argv[5])) : identify(&plan, argv[3]);
}
