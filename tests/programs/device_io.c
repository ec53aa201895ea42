/* Writes pattern 1 from a GPU's memory and reads it back there, through CUDA's driver or a stand-in for it.
 */
#include "tests/programs/check.h"

#include <dlfcn.h>

enum { SHARE = 9 * MIB, BLOCK = 96 };

static void *driver;

/* All of these take at most three integers and pointers. */
static void cuda(const char *name, uintptr_t a, uintptr_t b, uintptr_t c)
{
    int (*function)(uintptr_t, uintptr_t, uintptr_t) =
        (int (*)(uintptr_t, uintptr_t, uintptr_t))dlsym(driver, name);

    doing("%s", name);
    REQUIRE(function);
    REQUIRE_EQUAL(function(a, b, c), 0);
}

static void start_device(void)
{
    uintptr_t context = 0;

    REQUIRE((driver = dlopen("libcuda.so.1", RTLD_NOW)));
    cuda("cuInit", 0, 0, 0);
    cuda("cuDevicePrimaryCtxRetain", (uintptr_t)&context, 0, 0);
    cuda("cuCtxSetCurrent", context, 0, 0);
}

/* The first half goes as it lies, and the second from every other block of the buffer. */
static void round_trip(const char *path)
{
    enum { HALF = SHARE / 2, BLOCKS = HALF / BLOCK, ROOM = 3 * HALF };
    const MPI_Offset start = (MPI_Offset)rank * SHARE;
    char *host = allocate(ROOM), *back = allocate(ROOM), *device = NULL;
    MPI_Datatype spaced;

    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_BYTE, &spaced);
    MPI_Type_commit(&spaced);
    pattern_fill(host, 1, start, HALF);
    for (size_t i = 0; i < BLOCKS; i++)
        pattern_fill(host + HALF + 2 * i * BLOCK, 1, start + HALF + i * BLOCK, BLOCK);
    cuda("cuMemAlloc_v2", (uintptr_t)&device, ROOM, 0);
    cuda("cuMemcpyHtoD_v2", (uintptr_t)device, (uintptr_t)host, ROOM);

    MPI_File file = open_file(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR);
    MPI_OK(MPI_File_write_at(file, start, device, HALF, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_OK(MPI_File_write_at_all(file, start + HALF, device + HALF, 1, spaced, MPI_STATUS_IGNORE));
    expect_pattern(file, 1, start, SHARE);
    cuda("cuMemcpyHtoD_v2", (uintptr_t)device, (uintptr_t)back, ROOM);
    MPI_OK(MPI_File_read_at_all(file, start, device, HALF, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_OK(MPI_File_read_at(file, start + HALF, device + HALF, 1, spaced, MPI_STATUS_IGNORE));
    cuda("cuMemcpyDtoH_v2", (uintptr_t)back, (uintptr_t)device, ROOM);
    require_bytes(back, host, ROOM, 0);
    MPI_OK(MPI_File_close(&file));
    MPI_Type_free(&spaced);
    free(back);
    free(host);
}

int main(int argc, char **argv)
{
    start_device();
    return run_scenario(argc, argv, &(struct scenario){"round-trip", round_trip, MPI_THREAD_SINGLE}, 1);
}
