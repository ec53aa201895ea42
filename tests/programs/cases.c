/* Scenarios that `fileio` cannot spell. Unless one says otherwise, the file ends up as pattern 1. */
#include "tests/programs/check.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR };

/* From `start` on, `length` bytes in every `stride`. */
static void set_strided_view(MPI_File file, MPI_Offset start, int length, int stride)
{
    MPI_Datatype run, spaced;
    MPI_Type_contiguous(length, MPI_BYTE, &run);
    MPI_Type_create_resized(run, 0, stride, &spaced);
    MPI_Type_commit(&spaced);
    MPI_OK(MPI_File_set_view(file, start, MPI_BYTE, spaced, "native", MPI_INFO_NULL));
    MPI_Type_free(&spaced);
    MPI_Type_free(&run);
}

static void every_nth_int(const char *path)
{
    enum { COUNT = 100000 };
    int stride = ranks * (int)sizeof(int);
    int *values = allocate(COUNT * sizeof(int));
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);

    for (size_t i = 0; i < COUNT; i++)
        pattern_fill((char *)&values[i], 1, i * stride + rank * sizeof(int), sizeof(int));
    set_strided_view(file, rank * (MPI_Offset)sizeof(int), sizeof(int), stride);
    MPI_OK(MPI_File_write(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    MPI_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    barrier();
    expect_pattern(file, 1, 0, COUNT * stride);
    MPI_OK(MPI_File_close(&file));
    free(values);
}

/* Leaves lines of "RANK NUMBER". */
static void shared_pointer(const char *path)
{
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);
    for (int i = 0; i < 100; i++) {
        char line[32];
        int length = snprintf(line, sizeof line, "%d %d\n", rank, i);
        MPI_OK(MPI_File_write_shared(file, line, length, MPI_CHAR, MPI_STATUS_IGNORE));
    }
    MPI_OK(MPI_File_close(&file));
}

/* Rank 0 writes version after version, each all one byte, and the others read until they see the last. */
static void atomic(const char *path)
{
    enum { VERSIONS = 100, LENGTH = 16 * KIB };
    static char bytes[LENGTH], uniform[LENGTH];
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);

    set_strided_view(file, 0, 256, 4 * KIB);
    MPI_OK(MPI_File_set_atomicity(file, true));
    if (rank == 0)
        MPI_OK(MPI_File_write_at(file, 0, bytes, LENGTH, MPI_BYTE, MPI_STATUS_IGNORE));
    barrier();
    for (int version = 0; version < VERSIONS; usleep(100)) {
        if (rank == 0) {
            memset(bytes, ++version, LENGTH);
            MPI_OK(MPI_File_write_at(file, 0, bytes, LENGTH, MPI_BYTE, MPI_STATUS_IGNORE));
        } else {
            MPI_OK(MPI_File_read_at(file, 0, bytes, LENGTH, MPI_BYTE, MPI_STATUS_IGNORE));
            REQUIRE(bytes[0] >= version);
            version = (unsigned char)bytes[0];
            memset(uniform, version, LENGTH);
            require_bytes(bytes, uniform, LENGTH, 0);
        }
    }
    MPI_OK(MPI_File_close(&file));
}

static void one_call(const char *path, int count, MPI_Datatype type, size_t length)
{
    MPI_Status status;
    char *bytes = allocate(length);
    MPI_File file = open_file(MPI_COMM_SELF, path, CREATE);

    pattern_fill(bytes, 1, 0, length);
    MPI_OK(MPI_File_write_at(file, 0, bytes, count, type, &status));
    REQUIRE_EQUAL(bytes_moved(&status), length);
    REQUIRE_EQUAL(size_of(file), length);
    memset(bytes, 0, length);
    MPI_OK(MPI_File_read_at(file, 0, bytes, count, type, &status));
    REQUIRE_EQUAL(bytes_moved(&status), length);
    require_pattern(bytes, 1, 0, length);
    MPI_OK(MPI_File_close(&file));
    free(bytes);
}

static void almost_2_gib(const char *path)
{
    one_call(path, INT_MAX - 7, MPI_BYTE, INT_MAX - 7);
}

static void derived_3_gib(const char *path)
{
    MPI_Datatype mebibyte;
    MPI_Type_contiguous(MIB, MPI_BYTE, &mebibyte);
    MPI_Type_commit(&mebibyte);
    one_call(path, 3 * KIB, mebibyte, (size_t)3 * KIB * MIB);
    MPI_Type_free(&mebibyte);
}

/* File n in the folder holds the nth 4 KiB of the pattern. */
static MPI_File write_small_file(const char *folder, int n)
{
    char path[PATH_MAX], bytes[4 * KIB];
    snprintf(path, sizeof path, "%s/%05d", folder, n);
    MPI_File file = open_file(MPI_COMM_SELF, path, CREATE);
    pattern_fill(bytes, 1, n * sizeof bytes, sizeof bytes);
    MPI_OK(MPI_File_write(file, bytes, sizeof bytes, MPI_BYTE, MPI_STATUS_IGNORE));
    return file;
}

/* Each open duplicates the communicator, and MPICH runs out a little past 2,000. */
static void many_open(const char *folder)
{
    static MPI_File files[2000];
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    for (size_t n = 0; n < LENGTH_OF(files); n++)
        files[n] = write_small_file(folder, (int)n);
    for (size_t n = 0; n < LENGTH_OF(files); n++)
        MPI_OK(MPI_File_close(&files[n]));
}

static int count_from_environment(void)
{
    const char *count = getenv("COUNT");
    REQUIRE(count);
    return (int)parse_bytes(count);
}

static void many_small(const char *folder)
{
    for (int n = rank, count = count_from_environment(); n < count; n += ranks) {
        MPI_File file = write_small_file(folder, n);
        MPI_OK(MPI_File_close(&file));
    }
}

enum { THREADS = 4, THREAD_CALLS = 200, THREAD_CALL_SIZE = 5000 };

struct thread_work {
    MPI_File shared;
    const char *path;
    int index; /* Among the threads of all ranks. */
};

static void *work_in_thread(void *argument)
{
    const struct thread_work *work = argument;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.%d", work->path, work->index);
    MPI_File own = open_file(MPI_COMM_SELF, path, CREATE);

    for (MPI_Offset i = 0; i < THREAD_CALLS; i++) {
        MPI_Offset offset = (i * THREADS * ranks + work->index) * THREAD_CALL_SIZE;
        write_pattern(work->shared, 1, offset, THREAD_CALL_SIZE);
        write_pattern(own, 1, i * THREAD_CALL_SIZE, THREAD_CALL_SIZE);
        expect_pattern(work->shared, 1, offset, THREAD_CALL_SIZE);
    }
    expect_pattern(own, 1, 0, THREAD_CALLS * THREAD_CALL_SIZE);
    MPI_OK(MPI_File_close(&own));
    return NULL;
}

static void threads(const char *path)
{
    pthread_t ids[THREADS];
    struct thread_work work[THREADS];
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);

    for (int i = 0; i < THREADS; i++) {
        work[i] = (struct thread_work){file, path, rank * THREADS + i};
        REQUIRE(pthread_create(&ids[i], NULL, work_in_thread, &work[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
    MPI_OK(MPI_File_close(&file));
}

/* The last rank aims past the largest possible file. The file must stay usable. */
static void failing_collective(const char *path)
{
    char bytes[KIB];
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);
    MPI_Offset own = (MPI_Offset)rank * KIB;
    bool doomed = rank == ranks - 1;

    pattern_fill(bytes, 1, own, KIB);
    int code =
        MPI_File_write_at_all(file, doomed ? INT64_MAX - KIB : own, bytes, KIB, MPI_BYTE, MPI_STATUS_IGNORE);
    REQUIRE(!doomed || code != MPI_SUCCESS);
    MPI_OK(MPI_File_write_at_all(file, own, bytes, KIB, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_OK(MPI_File_close(&file));
}

/* Writes PATH.1 to PATH.$COUNT, each of 4,800 KiB, and deletes each once the next is closed. */
static void checkpoints(const char *path)
{
    int share = 4800 * KIB / ranks;
    char name[PATH_MAX];

    for (int n = 1, count = count_from_environment(); n <= count; n++) {
        doing("checkpoint %d", n);
        snprintf(name, sizeof name, "%s.%d", path, n);
        MPI_File file = open_file(MPI_COMM_WORLD, name, CREATE);
        write_pattern(file, n, (MPI_Offset)rank * share, share);
        MPI_OK(MPI_File_close(&file));
        snprintf(name, sizeof name, "%s.%d", path, n - 1);
        if (rank == 0 && n > 1)
            REQUIRE((n % 2 ? unlink(name) : MPI_File_delete(name, MPI_INFO_NULL)) == 0);
    }
}

/* Each rank writes 16 MiB to PATH.RANK, and none gets ahead. */
static void own_files(const char *path)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s.%d", path, rank);
    MPI_File file = open_file(MPI_COMM_SELF, name, CREATE);

    for (MPI_Offset n = 0; n < 16; n++) {
        barrier();
        write_pattern(file, 1, n * MIB, MIB);
    }
    MPI_OK(MPI_File_close(&file));
}

/* Between appends of 1 KiB, rewrites the first 64 KiB, so that no chunk ever becomes all garbage. */
static void rewritten_header(const char *path)
{
    enum { HEADER = 64 * KIB, ROUNDS = 1000 };
    MPI_File file = open_file(MPI_COMM_SELF, path, CREATE);

    for (int left = ROUNDS; left > 0; left--) {
        write_pattern(file, left, 0, HEADER);
        write_pattern(file, 1, HEADER + (MPI_Offset)(ROUNDS - left) * KIB, KIB);
        usleep(200);
    }
    expect_pattern(file, 1, 0, HEADER + ROUNDS * KIB);
    MPI_OK(MPI_File_close(&file));
}

/* Each rank writes a piece in either way, and reads the next rank's in the other. With DEMOTE set, rank 0
 * maps the file in between. */
static void mixed(const char *path)
{
    enum { PIECE = 64 * KIB };
    static char bytes[PIECE];
    const off_t own = (off_t)rank * 2 * PIECE;
    const off_t next = (off_t)(rank + 1) % ranks * 2 * PIECE;
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);
    const int fd = open(path, O_RDWR);

    pattern_fill(bytes, 1, own, PIECE);
    REQUIRE_EQUAL(pwrite(fd, bytes, PIECE, own), PIECE);
    barrier();
    REQUIRE(rank > 0 || !getenv("DEMOTE") || mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED);
    write_pattern(file, 1, own + PIECE, PIECE);
    barrier();
    expect_pattern(file, 1, next, PIECE);
    REQUIRE_EQUAL(pread(fd, bytes, PIECE, next + PIECE), PIECE);
    require_pattern(bytes, 1, next + PIECE, PIECE);
    REQUIRE_EQUAL(lseek(fd, 0, SEEK_END), size_of(file));
    MPI_OK(MPI_File_set_size(file, (MPI_Offset)ranks * 2 * PIECE));
    MPI_OK(MPI_File_sync(file));
    MPI_OK(MPI_File_close(&file));
    REQUIRE_EQUAL(close(fd), 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"every-nth-int", every_nth_int, MPI_THREAD_SINGLE},
        {"shared-pointer", shared_pointer, MPI_THREAD_SINGLE},
        {"atomic", atomic, MPI_THREAD_SINGLE},
        {"almost-2-gib", almost_2_gib, MPI_THREAD_SINGLE},
        {"derived-3-gib", derived_3_gib, MPI_THREAD_SINGLE},
        {"many-open", many_open, MPI_THREAD_SINGLE},
        {"many-small", many_small, MPI_THREAD_SINGLE},
        {"threads", threads, MPI_THREAD_MULTIPLE},
        {"failing-collective", failing_collective, MPI_THREAD_SINGLE},
        {"checkpoints", checkpoints, MPI_THREAD_SINGLE},
        {"mixed", mixed, MPI_THREAD_SINGLE},
        {"own-files", own_files, MPI_THREAD_SINGLE},
        {"rewritten-header", rewritten_header, MPI_THREAD_SINGLE},
    };
    return run_scenario(argc, argv, scenarios, LENGTH_OF(scenarios));
}
