/* Stands in for CUDA's driver, and for an MPI that supports it. Its one allocation faults when the processor
 * touches it, but MPI_Pack and MPI_Unpack reach it through a second mapping. With TEST_NO_GPU_SUPPORT, the
 * MPI denies that. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define DEFINE(name, ...)                                                                                    \
    int name(__VA_ARGS__);                                                                                   \
    int name(__VA_ARGS__)

static char *device;
static char *reachable;
static size_t length;

static void *translate(const void *address)
{
    const uintptr_t offset = (uintptr_t)address - (uintptr_t)device;

    return offset < length ? reachable + offset : (void *)address;
}

DEFINE(cuInit, void)
{
    return 0;
}

DEFINE(cuDevicePrimaryCtxRetain, void)
{
    return 0;
}

DEFINE(cuCtxSetCurrent, void)
{
    return 0;
}

DEFINE(cuMemAlloc_v2, char **memory, size_t bytes)
{
    *memory = device = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    reachable = malloc(bytes);
    length = bytes;
    return device == MAP_FAILED || !reachable;
}

DEFINE(cuMemcpyHtoD_v2, void *to, const void *from, size_t bytes)
{
    return !memcpy(translate(to), from, bytes);
}

DEFINE(cuMemcpyDtoH_v2, void *to, const void *from, size_t bytes)
{
    return !memcpy(to, translate(from), bytes);
}

/* NOLINTNEXTLINE(readability-redundant-declaration): some MPIs declare it. */
DEFINE(MPIX_Query_cuda_support, void)
{
    return !getenv("TEST_NO_GPU_SUPPORT");
}

int PMPI_Pack(const void *from, int count, MPI_Datatype type, void *to, int room, int *position,
              MPI_Comm comm)
{
    return ((__typeof__(&PMPI_Pack))dlsym(RTLD_NEXT, "PMPI_Pack"))(translate(from), count, type, to, room,
                                                                   position, comm);
}

int PMPI_Unpack(const void *from, int room, int *position, void *to, int count, MPI_Datatype type,
                MPI_Comm comm)
{
    return ((__typeof__(&PMPI_Unpack))dlsym(RTLD_NEXT, "PMPI_Unpack"))(from, room, position, translate(to),
                                                                       count, type, comm);
}
