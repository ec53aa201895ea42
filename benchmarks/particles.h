/* What VPIC-IO and BD-CATS-IO share: their flags, the layout of a step's file, and the values in it. */
#pragma once

#include <hdf5.h>
#include <stdbool.h>
#include <stdint.h>

#define PROPERTY_COUNT 8
#define PARTICLE_GROUP "particles"

extern const char *const property_names[PROPERTY_COUNT];

struct kernel {
    const char *name;
    const char *prefix;
    uint64_t particles; /* For each rank of VPIC-IO. */
    unsigned steps;
    double compute; /* Seconds for each step. */
    bool busy;
    bool sync;
    bool collective;
    bool one_name;
    bool rename;
    int rank;
    int ranks;
    double started;
};

/* Starts MPI and reads the flags. Exits after --help or a bad flag. */
void kernel_start(struct kernel *kernel, const char *name, const char *purpose, int argc, char **argv);

/* Prints the summary, with the slowest rank's `seconds` in I/O and the sum of all `bytes`, and ends MPI. */
void kernel_finish(const struct kernel *kernel, uint64_t bytes, double seconds);

_Noreturn void kernel_fail(const struct kernel *kernel, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Passes on the result of an HDF5 call, or ends the job if it is an error. */
hid_t kernel_check(const struct kernel *kernel, hid_t result, const char *call);
#define CHECK(kernel, call) kernel_check(kernel, call, #call)

/* Touched already, so that page faults do not count as I/O. */
float *kernel_allocate(const struct kernel *kernel, uint64_t count);

/* The name of a step's file, in PATH_MAX bytes. */
void kernel_path(const struct kernel *kernel, unsigned step, char *path);

/* The caller closes the list. */
hid_t kernel_file_access(const struct kernel *kernel);

/* Writes or reads `count` values of a dataset, from `first` on. */
void kernel_move(const struct kernel *kernel, hid_t dataset, uint64_t first, uint64_t count, float *values,
                 bool writing);

/* Spends what is left of a step's computing, which began at MPI_Wtime `since`. */
void kernel_compute(const struct kernel *kernel, double since);

/* A whole number below 2^24, so exact as a float, that changes with each argument. */
static inline float particle_value(unsigned step, unsigned property, uint64_t particle)
{
    uint32_t seed = (step * PROPERTY_COUNT + property + 1) * 0x85ebca6bU;
    return (float)(int32_t)((((uint32_t)particle + seed) * 0x9e3779b1U) >> 8);
}
