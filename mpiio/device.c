#include "mpiio/device.h"

#include "common/log.h"
#include "mpiio/errors.h"

#include <dlfcn.h>
#include <link.h>
#include <mpi.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_bool has_runtime;
static _Atomic unsigned long long libraries_seen;

static int look_at_library(struct dl_phdr_info *library, size_t size, void *loads)
{
    static const char *const runtimes[] = {"/libcuda.so", "/libhsa-runtime64.so", "/libze_loader.so"};

    (void)size;
    *(unsigned long long *)loads = library->dlpi_adds;
    for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++)
        if (library->dlpi_adds != libraries_seen && strstr(library->dlpi_name, runtimes[i]))
            has_runtime = true;
    return library->dlpi_adds == libraries_seen;
}

void device_look(void)
{
    unsigned long long loads = 0;

    dl_iterate_phdr(look_at_library, &loads);
    libraries_seen = loads;
}

/* Tests whether the processor can read the address. rt_sigprocmask reads the new mask before it rejects -1 as
 * its first argument, so it changes nothing and fails with EFAULT if the address is out of reach. That is the
 * cheapest call that tries an address, and it works for any vendor's GPU. */
bool device_holds(const struct cursor *memory)
{
    if (!atomic_load_explicit(&has_runtime, memory_order_relaxed))
        return false;

    const int saved = errno;
    const int64_t word = (memory->base + pattern_offset(memory->pattern, memory->position)) & -8;
    const bool faults = syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof word) != 0 && errno == EFAULT;
    errno = saved;
    return faults;
}

/* An MPI that has none of these queries gets the benefit of the doubt. */
static bool mpi_reaches_devices(void)
{
    static const char *const queries[] = {"MPIX_Query_cuda_support", "MPIX_Query_rocm_support",
                                          "MPIX_Query_hip_support", "MPIX_Query_ze_support"};
    static atomic_bool reaches;
    bool has_denied = false;

    for (size_t i = 0; !reaches && i < sizeof queries / sizeof *queries; i++) {
        int (*query)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, queries[i]);
        if (query && query())
            reaches = true;
        has_denied |= query != NULL;
    }
    if (!has_denied)
        reaches = true;
    return reaches;
}

static int copy(struct cursor *memory, char *packed, uint64_t bytes, bool gathers)
{
    if (!mpi_reaches_devices())
        return explain(ERROR_BUFFER,
                       "the buffer is out of the processor's reach, and this MPI has no support "
                       "for GPUs. Turn that on, or copy the data to the host first.");
    for (int at = 0; (uint64_t)at < bytes;) {
        const struct run run = pattern_take(memory, bytes - (uint64_t)at);
        void *start = (void *)(intptr_t)run.offset; /* NOLINT(performance-no-int-to-ptr) */
        const int count = run.count > 1 ? 1 : (int)run.length;
        MPI_Datatype type = MPI_BYTE;

        if (run.count > 1) {
            PMPI_Type_create_hvector((int)run.count, (int)run.length, run.stride, MPI_BYTE, &type);
            PMPI_Type_commit(&type);
        }
        const int error_code = gathers
                                   ? PMPI_Pack(start, count, type, packed, (int)bytes, &at, MPI_COMM_SELF)
                                   : PMPI_Unpack(packed, (int)bytes, &at, start, count, type, MPI_COMM_SELF);
        if (run.count > 1)
            PMPI_Type_free(&type);
        if (error_code != MPI_SUCCESS)
            return explain(ERROR_BUFFER, "MPI cannot copy the buffer to or from the GPU.");
    }
    return 0;
}

int device_gather(struct cursor *memory, char *packed, uint64_t bytes)
{
    return copy(memory, packed, bytes, true);
}

int device_scatter(struct cursor *memory, const char *packed, uint64_t bytes)
{
    return copy(memory, (char *)packed, bytes, false);
}
