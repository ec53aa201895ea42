/* The I/O of the BD-CATS clustering code: at each time step, the ranks share out the particles that VPIC-IO
 * wrote, however many ranks wrote them, and read all eight properties. Every value is checked. */
#include "benchmarks/particles.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

/* This rank's particles, one property after the other. */
struct share {
    uint64_t total;
    uint64_t first;
    uint64_t count;
    float *values;
};

static uint64_t dataset_length(const struct kernel *kernel, hid_t dataset)
{
    hid_t space = CHECK(kernel, H5Dget_space(dataset));
    hid_t length = CHECK(kernel, H5Sget_simple_extent_npoints(space));
    H5Sclose(space);
    return (uint64_t)length;
}

static void share_out(const struct kernel *kernel, uint64_t total, struct share *share)
{
    uint64_t rank = (uint64_t)kernel->rank;
    uint64_t each = total / (uint64_t)kernel->ranks;
    uint64_t extra = total % (uint64_t)kernel->ranks;
    share->total = total;
    share->first = rank * each + (rank < extra ? rank : extra);
    share->count = each + (rank < extra);
    share->values = kernel_allocate(kernel, PROPERTY_COUNT * share->count);
}

static void read_step(const struct kernel *kernel, const char *path, struct share *share)
{
    hid_t access = kernel_file_access(kernel);
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, access);
    if (file < 0)
        kernel_fail(kernel, "cannot open %s. To wait for vpic-io, set ENABLE_WORKFLOW=1 for both.", path);
    hid_t group = CHECK(kernel, H5Gopen2(file, PARTICLE_GROUP, H5P_DEFAULT));

    for (unsigned property = 0; property < PROPERTY_COUNT; property++) {
        hid_t dataset = CHECK(kernel, H5Dopen2(group, property_names[property], H5P_DEFAULT));
        uint64_t total = dataset_length(kernel, dataset);
        if (!share->values)
            share_out(kernel, total, share);
        if (total != share->total)
            kernel_fail(kernel, "%s has %" PRIu64 " particles, not %" PRIu64, path, total, share->total);
        kernel_move(kernel, dataset, share->first, share->count, share->values + property * share->count,
                    false);
        CHECK(kernel, H5Dclose(dataset));
    }

    H5Pclose(access);
    CHECK(kernel, H5Gclose(group));
    CHECK(kernel, H5Fclose(file));
}

static void check_step(const struct kernel *kernel, const char *path, unsigned step,
                       const struct share *share)
{
    const float *value = share->values;
    for (unsigned property = 0; property < PROPERTY_COUNT; property++) {
        for (uint64_t i = share->first; i < share->first + share->count; i++, value++) {
            float expected = particle_value(step, property, i);
            if (*value != expected)
                kernel_fail(kernel, "%s: %s of particle %" PRIu64 " is %.9g, but step %u wrote %.9g", path,
                            property_names[property], i, *value, step, expected);
        }
    }
}

int main(int argc, char **argv)
{
    struct kernel kernel;
    kernel_start(&kernel, "bdcats-io", "Reads and checks every particle of every step that vpic-io writes.",
                 argc, argv);

    struct share share = {0};
    double blocked = 0;
    for (unsigned step = 0; step < kernel.steps; step++) {
        char path[PATH_MAX];
        kernel_path(&kernel, step, path);
        MPI_Barrier(MPI_COMM_WORLD);

        double since = MPI_Wtime();
        read_step(&kernel, path, &share);
        blocked += MPI_Wtime() - since;

        since = MPI_Wtime();
        check_step(&kernel, path, step, &share);
        kernel_compute(&kernel, since);
    }

    free(share.values);
    kernel_finish(&kernel, kernel.steps * share.count * PROPERTY_COUNT * sizeof(float), blocked);
    return 0;
}
