/* The I/O of the VPIC plasma simulation: at each time step, all ranks write the eight properties of their
 * particles to one HDF5 file, a dataset for each property. */
#include "benchmarks/particles.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void advance(const struct kernel *kernel, unsigned step, float *values)
{
    uint64_t first = (uint64_t)kernel->rank * kernel->particles;
    for (unsigned property = 0; property < PROPERTY_COUNT; property++)
        for (uint64_t i = 0; i < kernel->particles; i++)
            *values++ = particle_value(step, property, first + i);
}

static void write_file(const struct kernel *kernel, const char *path, float *values)
{
    hsize_t total = (hsize_t)kernel->ranks * kernel->particles;
    hid_t access = kernel_file_access(kernel);
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    if (file < 0)
        kernel_fail(kernel, "cannot create %s", path);
    hid_t group = CHECK(kernel, H5Gcreate2(file, PARTICLE_GROUP, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    hid_t space = CHECK(kernel, H5Screate_simple(1, &total, NULL));

    for (unsigned property = 0; property < PROPERTY_COUNT; property++) {
        hid_t dataset = CHECK(kernel, H5Dcreate2(group, property_names[property], H5T_NATIVE_FLOAT, space,
                                                 H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
        kernel_move(kernel, dataset, (uint64_t)kernel->rank * kernel->particles, kernel->particles,
                    values + property * kernel->particles, true);
        CHECK(kernel, H5Dclose(dataset));
    }

    H5Sclose(space);
    H5Pclose(access);
    CHECK(kernel, H5Gclose(group));
    if (kernel->sync)
        CHECK(kernel, H5Fflush(file, H5F_SCOPE_GLOBAL));
    CHECK(kernel, H5Fclose(file));
}

static void write_step(const struct kernel *kernel, unsigned step, float *values)
{
    char path[PATH_MAX];
    kernel_path(kernel, step, path);
    if (!kernel->rename) {
        write_file(kernel, path, values);
        return;
    }
    char temporary[PATH_MAX + sizeof ".tmp"];
    snprintf(temporary, sizeof temporary, "%s.tmp", path);
    write_file(kernel, temporary, values);
    if (kernel->rank == 0 && rename(temporary, path) != 0)
        kernel_fail(kernel, "cannot rename %s: %s", temporary, strerror(errno));
}

int main(int argc, char **argv)
{
    struct kernel kernel;
    kernel_start(&kernel, "vpic-io", "Writes particles to a parallel HDF5 file at each time step.", argc,
                 argv);
    float *values = kernel_allocate(&kernel, PROPERTY_COUNT * kernel.particles);

    double blocked = 0;
    for (unsigned step = 0; step < kernel.steps; step++) {
        double since = MPI_Wtime();
        advance(&kernel, step, values);
        kernel_compute(&kernel, since);
        /* Waiting for a rank that still computes is not time blocked on I/O. */
        MPI_Barrier(MPI_COMM_WORLD);

        since = MPI_Wtime();
        write_step(&kernel, step, values);
        blocked += MPI_Wtime() - since;
    }

    free(values);
    kernel_finish(&kernel, kernel.steps * kernel.particles * PROPERTY_COUNT * sizeof(float), blocked);
    return 0;
}
