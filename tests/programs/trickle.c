/* trickle write PATH: until they are killed, rank 1 appends small pieces to the file's last part without a
 * pause, while rank 0 fills the cache with large ones before that. Rank 1 notes in PATH.count how many of its
 * writes have returned. trickle check PATH: without MPI, requires all of those. */
#include "tests/programs/check.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALL_FROM = 512 * MIB }; /* Each flush gets there last. */

#define SECONDS_APART 20e-6 /* So that one chunk lasts rank 1 for several flushes. */

static volatile uint64_t *map_count(const char *path)
{
    char name[PATH_MAX];

    snprintf(name, sizeof name, "%s.count", path);
    const int fd = open(name, O_RDWR | O_CREAT, 0600);
    REQUIRE(fd >= 0 && ftruncate(fd, sizeof(uint64_t)) == 0);
    void *count = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REQUIRE(count != MAP_FAILED);
    return count;
}

static void write_until_failure(const char *path)
{
    static char large[MIB];
    volatile uint64_t *count = map_count(path);
    MPI_File file;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_OK(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    for (MPI_Offset at = 0; rank == 0; at += MIB)
        MPI_OK(MPI_File_write_at(file, at, large, MIB, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_OK(MPI_File_seek(file, SMALL_FROM, MPI_SEEK_SET));
    for (uint64_t next = 1;; *count = next++) {
        MPI_OK(MPI_File_write(file, &next, 1, MPI_UINT64_T, MPI_STATUS_IGNORE));
        for (const double until = MPI_Wtime() + SECONDS_APART; MPI_Wtime() < until;)
            continue;
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    if (strcmp(argv[1], "write") == 0)
        write_until_failure(argv[2]);
    FILE *file = fopen(argv[2], "r");
    REQUIRE(file && fseek(file, SMALL_FROM, SEEK_SET) == 0);
    for (uint64_t next = 1, count = *map_count(argv[2]), found; next <= count; next++)
        REQUIRE(fread(&found, sizeof found, 1, file) == 1 && found == next);
    return fclose(file);
}
