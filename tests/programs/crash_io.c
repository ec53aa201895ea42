/* crash_io write PATH SEED: ranks alternate to write, resize and reopen one file until they are killed, and
 * note each step that has returned in ../local/PATH.progress. crash_io check PATH SEED: without MPI, holds
 * the file against those steps. The next one may show in part. With UNIVISTOR_POSIX set, the ranks make POSIX
 * calls instead of MPI-IO. */
#include "tests/programs/check.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_BYTES = 12 * MIB, MOST_STEPS = 1000000 };

struct step {
    enum { WRITE, RESIZE, REOPEN, SYNC } kind;
    uint64_t actor;
    uint64_t offset; /* Or the new size. */
    uint64_t length;
};

/* Small writes stay alive among large ones that are overwritten, which makes chunks sparse. */
static struct step step_of(uint64_t seed, uint64_t number)
{
    uint64_t dice = scramble(seed << 32 ^ number) >> 8;
    uint64_t more = scramble(dice) >> 8;
    struct step step = {WRITE, dice / 100 % 97, more % MOST_BYTES,
                        1 + more / MOST_BYTES % (3 * (uint64_t)KIB)};

    if (dice % 100 < 25)
        step = (struct step){WRITE, step.actor, more % MIB, 1 + more / MIB % MIB};
    else if (dice % 100 < 33)
        step.length = 1 + more / MOST_BYTES % (3 * (uint64_t)MIB);
    else if (dice % 100 < 40)
        step.kind = dice % 100 < 35 ? RESIZE : dice % 100 < 39 ? REOPEN : SYNC;
    if (step.length > MOST_BYTES - step.offset)
        step.length = MOST_BYTES - step.offset;
    return step;
}

static int take_step(MPI_File *file, const char *path, struct step step, uint64_t number, bool acts)
{
    static char bytes[3 * MIB];

    if (step.kind == RESIZE)
        return MPI_File_set_size(*file, (MPI_Offset)step.offset);
    if (step.kind == SYNC)
        return MPI_File_sync(*file);
    if (step.kind == REOPEN) {
        int code = MPI_File_close(file);
        usleep(step.actor % 4 ? 0 : 25000); /* For a flush to begin. */
        return code ? code : MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR, MPI_INFO_NULL, file);
    }
    if (!acts)
        return MPI_SUCCESS;
    pattern_fill(bytes, number, step.offset, step.length);
    return MPI_File_write_at(*file, (MPI_Offset)step.offset, bytes, (int)step.length, MPI_BYTE,
                             MPI_STATUS_IGNORE);
}

static int take_posix_step(int *fd, const char *path, struct step step, uint64_t number, bool acts)
{
    static char bytes[3 * MIB];
    bool is_done = true;

    if (step.kind == REOPEN) {
        is_done = close(*fd) == 0;
        usleep(step.actor % 4 ? 0 : 25000);
        is_done &= (*fd = open(path, O_RDWR)) >= 0;
    } else if (step.kind == SYNC) {
        is_done = fsync(*fd) == 0;
    } else if (acts && step.kind == RESIZE) {
        is_done = ftruncate(*fd, (off_t)step.offset) == 0;
    } else if (acts) {
        pattern_fill(bytes, number, step.offset, step.length);
        is_done = lseek(*fd, (off_t)step.offset, SEEK_SET) >= 0 &&
                  write(*fd, bytes, step.length) == (ssize_t)step.length;
    }
    if (!is_done)
        perror(path);
    return is_done ? MPI_SUCCESS : MPI_ERR_IO;
}

/* Over TCP, a reduction with a rank that was just killed can return as if it had taken part. */
static void require_noted(int progress, uint64_t number)
{
    uint64_t last = 0;

    REQUIRE(pread(progress, &last, sizeof last, 0) >= 0);
    REQUIRE(last >= number);
}

static void note_step(int progress, uint64_t number)
{
    REQUIRE(pwrite(progress, (uint64_t[]){number, (uint64_t)getpid()}, 16, 0) == 16);
}

/* The ranks give up together: mpirun does not always end the others when one exits. */
static void write_steps(const char *path, uint64_t seed, int progress)
{
    start_mpi(MPI_THREAD_SINGLE);
    const bool is_posix = getenv("UNIVISTOR_POSIX");
    MPI_File file =
        is_posix ? MPI_FILE_NULL : open_file(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR);
    int fd = is_posix ? open(path, O_RDWR | O_CREAT, 0666) : -1;

    if (is_posix && fd < 0)
        perror(path);
    barrier();
    for (uint64_t number = 1; number <= MOST_STEPS; number++) {
        struct step step = step_of(seed, number);
        bool acts = step.actor % (uint64_t)ranks == (uint64_t)rank;
        int code = is_posix ? take_posix_step(&fd, path, step, number, acts)
                            : take_step(&file, path, step, number, acts);
        int worst;

        if (acts && code == MPI_SUCCESS)
            note_step(progress, number);
        MPI_OK(MPI_Allreduce(&code, &worst, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
        MPI_OK(worst);
        require_noted(progress, number);
    }
}

static uint64_t apply(char *bytes, uint64_t size, uint64_t seed, uint64_t number)
{
    struct step step = step_of(seed, number);

    if (step.kind == RESIZE && step.offset < size)
        memset(bytes + step.offset, 0, size - step.offset);
    if (step.kind == WRITE)
        pattern_fill(bytes + step.offset, number, step.offset, step.length);
    if (step.kind == RESIZE || (step.kind == WRITE && step.offset + step.length > size))
        return step.offset + (step.kind == WRITE ? step.length : 0);
    return size;
}

static int check_steps(const char *path, uint64_t seed, int progress)
{
    static char before[MOST_BYTES], after[MOST_BYTES], got[MOST_BYTES + 1];
    uint64_t done = 0, size = 0;

    if (pread(progress, &done, sizeof done, 0) != sizeof done)
        return printf("no step was noted\n") > 0;
    for (uint64_t number = 1; number <= done; number++)
        size = apply(before, size, seed, number);
    uint64_t next_size = apply(memcpy(after, before, MOST_BYTES), size, seed, done + 1);
    int64_t length = pread(open(path, O_RDONLY), got, sizeof got, 0);
    if (length < (int64_t)(size < next_size ? size : next_size) ||
        length > (int64_t)(size < next_size ? next_size : size))
        return printf("after step %ju the size is %jd, not %ju or %ju\n", done, length, size, next_size) > 0;
    for (int64_t at = 0; at < length; at++) {
        if (got[at] != before[at] && got[at] != after[at])
            return printf("after step %ju byte %jd is wrong\n", done, at) > 0;
    }
    return 0;
}

int main(int argc, char **argv)
{
    char name[PATH_MAX];

    if (argc != 4)
        return 2;
    snprintf(name, sizeof name, "../local/%s.progress", argv[2]);
    int progress = open(name, O_RDWR | O_CREAT, 0600);
    uint64_t seed = strtoull(argv[3], NULL, 10);
    if (strcmp(argv[1], "check") == 0)
        return check_steps(argv[2], seed, progress);
    write_steps(argv[2], seed, progress);
    return MPI_Finalize();
}
