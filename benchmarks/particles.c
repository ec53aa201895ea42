#include "benchmarks/particles.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define USAGE_ERROR 2

const char *const property_names[PROPERTY_COUNT] = {"x", "y", "z", "px", "py", "pz", "charge", "energy"};

static const char flag_help[] =
    "  --steps N          time steps, one file each: PREFIX_0000.h5 and so on (5)\n"
    "  --compute SECONDS  computing for each step, spent asleep (0)\n"
    "  --busy             spend it on the processor\n"
    "  --collective       collective transfers in place of independent ones\n"
    "  --one-name         use PREFIX.h5 for every step\n"
    "Only for vpic-io; bdcats-io accepts and ignores them:\n"
    "  --particles N      particles for each rank, 32 bytes each; K and M are 2^10 and 2^20 (8M)\n"
    "  --sync             call H5Fflush, and so MPI_File_sync, before each close\n"
    "  --rename           write NAME.tmp, and rename it after the close\n";

static const struct option flags[] = {
    {"steps", required_argument, NULL, 's'}, {"compute", required_argument, NULL, 'c'},
    {"busy", no_argument, NULL, 'b'},        {"collective", no_argument, NULL, 'l'},
    {"one-name", no_argument, NULL, 'o'},    {"particles", required_argument, NULL, 'p'},
    {"sync", no_argument, NULL, 'y'},        {"rename", no_argument, NULL, 'r'},
    {"help", no_argument, NULL, 'h'},        {0},
};

static _Noreturn void leave(int status)
{
    MPI_Finalize();
    exit(status);
}

static _Noreturn void refuse(const struct kernel *kernel, const char *flag, const char *text)
{
    if (kernel->rank == 0)
        fprintf(stderr, "%s: '%s' is not a value for --%s. See --help.\n", kernel->name, text, flag);
    leave(USAGE_ERROR);
}

static uint64_t parse_count(const struct kernel *kernel, const char *flag, const char *text, uint64_t most)
{
    char *end;
    uint64_t count = strtoull(text, &end, 10);
    int unit = toupper((unsigned char)*end);
    int shift = unit == 'K' ? 10 : unit == 'M' ? 20 : 0;
    if (shift)
        end += end[1] == 'i' ? 2 : 1;
    if (!isdigit((unsigned char)*text) || *end || count == 0 || count > most >> shift)
        refuse(kernel, flag, text);
    return count << shift;
}

static double parse_seconds(const struct kernel *kernel, const char *flag, const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !isfinite(seconds) || seconds < 0)
        refuse(kernel, flag, text);
    return seconds;
}

static _Noreturn void usage(const struct kernel *kernel, const char *purpose, int status)
{
    if (kernel->rank == 0)
        fprintf(status ? stderr : stdout, "usage: mpirun -n N %s [FLAG...] PREFIX\n%s\n\n%s", kernel->name,
                purpose, flag_help);
    leave(status);
}

void kernel_start(struct kernel *kernel, const char *name, const char *purpose, int argc, char **argv)
{
    *kernel = (struct kernel){.name = name, .particles = 8 << 20, .steps = 5};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &kernel->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &kernel->ranks);

    opterr = kernel->rank == 0;
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        if (flag == 's')
            kernel->steps = (unsigned)parse_count(kernel, "steps", optarg, INT_MAX);
        else if (flag == 'p')
            kernel->particles = parse_count(kernel, "particles", optarg, (uint64_t)1 << 40);
        else if (flag == 'c')
            kernel->compute = parse_seconds(kernel, "compute", optarg);
        else if (flag == 'h' || flag == '?')
            usage(kernel, purpose, flag == 'h' ? 0 : USAGE_ERROR);
        kernel->busy |= flag == 'b';
        kernel->collective |= flag == 'l';
        kernel->one_name |= flag == 'o';
        kernel->sync |= flag == 'y';
        kernel->rename |= flag == 'r';
    }
    if (optind != argc - 1)
        usage(kernel, purpose, USAGE_ERROR);
    kernel->prefix = argv[optind];
    kernel->started = MPI_Wtime();
}

void kernel_finish(const struct kernel *kernel, uint64_t bytes, double seconds)
{
    uint64_t all_bytes = 0;
    double slowest = 0;
    MPI_Reduce(&bytes, &all_bytes, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Reduce(&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (kernel->rank == 0) {
        printf("%s: ranks=%d steps=%u bytes=%" PRIu64 " blocked_seconds=%.4f gib_per_second=%.2f"
               " elapsed_seconds=%.4f\n",
               kernel->name, kernel->ranks, kernel->steps, all_bytes, slowest,
               (double)all_bytes / slowest / (1 << 30), MPI_Wtime() - kernel->started);
        fflush(stdout);
    }
    MPI_Finalize();
}

void kernel_fail(const struct kernel *kernel, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: rank %d: %s\n", kernel->name, kernel->rank, text);
    /* Not exit: HDF5's handler would close the file, collectively. The launcher ends the other ranks. */
    _exit(1);
}

hid_t kernel_check(const struct kernel *kernel, hid_t result, const char *call)
{
    if (result < 0)
        kernel_fail(kernel, "%s failed", call);
    return result;
}

float *kernel_allocate(const struct kernel *kernel, uint64_t count)
{
    size_t bytes = (count ? count : 1) * sizeof(float);
    float *values = malloc(bytes);
    if (!values)
        kernel_fail(kernel, "no memory for %zu bytes: use fewer particles for each rank", bytes);
    return memset(values, 0xff, bytes);
}

void kernel_path(const struct kernel *kernel, unsigned step, char *path)
{
    int length = kernel->one_name ? snprintf(path, PATH_MAX, "%s.h5", kernel->prefix)
                                  : snprintf(path, PATH_MAX, "%s_%04u.h5", kernel->prefix, step);
    if (length >= PATH_MAX)
        kernel_fail(kernel, "the prefix is too long");
}

hid_t kernel_file_access(const struct kernel *kernel)
{
    hid_t list = CHECK(kernel, H5Pcreate(H5P_FILE_ACCESS));
    CHECK(kernel, H5Pset_fapl_mpio(list, MPI_COMM_WORLD, MPI_INFO_NULL));
    return list;
}

void kernel_move(const struct kernel *kernel, hid_t dataset, uint64_t first, uint64_t count, float *values,
                 bool writing)
{
    hsize_t start = first;
    hsize_t length = count;
    hid_t memory = CHECK(kernel, H5Screate_simple(1, &length, NULL));
    hid_t part = CHECK(kernel, H5Dget_space(dataset));
    hid_t transfer = CHECK(kernel, H5Pcreate(H5P_DATASET_XFER));
    CHECK(kernel, H5Sselect_hyperslab(part, H5S_SELECT_SET, &start, NULL, &length, NULL));
    if (kernel->collective)
        CHECK(kernel, H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));
    if (writing)
        CHECK(kernel, H5Dwrite(dataset, H5T_NATIVE_FLOAT, memory, part, transfer, values));
    else
        CHECK(kernel, H5Dread(dataset, H5T_NATIVE_FLOAT, memory, part, transfer, values));
    H5Pclose(transfer);
    H5Sclose(part);
    H5Sclose(memory);
}

void kernel_compute(const struct kernel *kernel, double since)
{
    for (double left; (left = since + kernel->compute - MPI_Wtime()) > 0;) {
        struct timespec pause = {(time_t)left, (long)((left - (double)(time_t)left) * 1e9)};
        if (!kernel->busy)
            nanosleep(&pause, NULL);
    }
}
