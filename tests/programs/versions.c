/* versions write|read PATH [VERSION]: writes one version of a file after another, or reads whichever there
 * is, until PATH.stop exists. A reader takes the error of an abandoned file, and never a mix of versions.
 * The ranks' process ids go to PATH.write or PATH.read after the first version. */
#include "tests/programs/check.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { PIECE = 64 * KIB, PIECES = 24 };

static void write_version(const char *path, uint64_t version)
{
    MPI_File file = open_file(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY);

    if (version % 3 == 0)
        MPI_OK(MPI_File_set_size(file, 0));
    if (rank == 0)
        MPI_OK(MPI_File_write_at(file, 0, &version, 1, MPI_UINT64_T, MPI_STATUS_IGNORE));
    for (int piece = 1 + rank; piece < PIECES; piece += ranks) {
        write_pattern(file, version, (MPI_Offset)piece * PIECE, PIECE);
        usleep(200);
    }
    MPI_OK(MPI_File_close(&file));
}

static void read_version(const char *path)
{
    MPI_File file;
    uint64_t version = 0;
    int code = MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);

    if (code != MPI_SUCCESS) {
        int class = 0;
        MPI_Error_class(code, &class);
        REQUIRE_EQUAL(class, MPI_ERR_IO);
        usleep(20000);
        return;
    }
    REQUIRE_EQUAL(size_of(file), PIECES * PIECE);
    MPI_OK(MPI_File_read_at(file, 0, &version, 1, MPI_UINT64_T, MPI_STATUS_IGNORE));
    for (int piece = 1; piece < PIECES; piece++)
        expect_pattern(file, version, (MPI_Offset)piece * PIECE, PIECE);
    MPI_OK(MPI_File_close(&file));
}

static void note_pid(const char *path, const char *role)
{
    char name[PATH_MAX];

    snprintf(name, sizeof name, "%s.%s", path, role);
    /* Appends from two nodes may overwrite each other. */
    for (int i = 0; i < ranks; i++) {
        int pid = getpid();

        MPI_Bcast(&pid, 1, MPI_INT, i, MPI_COMM_WORLD);
        FILE *list = rank == 0 ? fopen(name, "a") : NULL;
        REQUIRE(rank != 0 || (list && fprintf(list, "%d\n", pid) > 0 && fclose(list) == 0));
    }
}

int main(int argc, char **argv)
{
    char stop_path[PATH_MAX];

    start_mpi(MPI_THREAD_SINGLE);
    REQUIRE(argc == 3 || argc == 4);
    snprintf(stop_path, sizeof stop_path, "%s.stop", argv[2]);
    for (int done = 0, stops = 0; !stops; done++) {
        if (strcmp(argv[1], "write") == 0)
            write_version(argv[2], (uint64_t)parse_bytes(argc == 4 ? argv[3] : "1") + (uint64_t)done);
        else
            read_version(argv[2]);
        if (done == 0)
            note_pid(argv[2], argv[1]);
        stops = access(stop_path, F_OK) == 0;
        MPI_Bcast(&stops, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
