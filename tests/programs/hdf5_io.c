/* Parallel HDF5 as applications use it. Each scenario but `read` writes the same data in its own way. */
#include "tests/programs/check.h"

#include <hdf5.h>
#include <stdio.h>

enum { ROWS = 240, COLUMNS = 1200, STEPS = 4 };

#define H5_OK(call) require_hdf5(call, #call)

struct style {
    bool collective, chunked, compressed;
};

static hid_t require_hdf5(hid_t result, const char *call)
{
    if (result < 0)
        fail("%s failed", call);
    return result;
}

static int value_at(int step, size_t row, size_t column)
{
    return (int)((step * (size_t)ROWS + row) * COLUMNS + column);
}

static hid_t parallel_access(void)
{
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5_OK(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    return access;
}

static hid_t create_grid(hid_t group, hid_t space, struct style style)
{
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    if (style.chunked)
        H5_OK(H5Pset_chunk(creation, 2, (hsize_t[]){100, 250}));
    if (style.compressed)
        H5_OK(H5Pset_deflate(creation, 1));
    hid_t grid = H5_OK(H5Dcreate2(group, "grid", H5T_NATIVE_INT, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    H5Pclose(creation);
    return grid;
}

/* Each rank has a band of columns, so its bytes are spread over the whole file. */
static void write_grid(hid_t group, int step, struct style style)
{
    hsize_t first = COLUMNS * rank / ranks, width = COLUMNS * (rank + 1) / ranks - first;
    hsize_t band[] = {ROWS, width};
    hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL);
    hid_t memory = H5Screate_simple(2, band, NULL), transfer = H5Pcreate(H5P_DATASET_XFER);
    hid_t grid = create_grid(group, space, style);
    int *values = allocate(ROWS * width * sizeof(int));

    for (size_t i = 0; i < ROWS * width; i++)
        values[i] = value_at(step, i / width, first + i % width);
    H5_OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){0, first}, NULL, band, NULL));
    H5_OK(H5Pset_dxpl_mpio(transfer, style.collective ? H5FD_MPIO_COLLECTIVE : H5FD_MPIO_INDEPENDENT));
    H5_OK(H5Dwrite(grid, H5T_NATIVE_INT, memory, space, transfer, values));
    H5_OK(H5Dclose(grid));
    H5Pclose(transfer);
    H5Sclose(memory);
    H5Sclose(space);
    free(values);
}

static void write_step(hid_t file, int step, struct style style)
{
    char name[32];
    snprintf(name, sizeof name, "step%d", step);
    hid_t group = H5_OK(H5Gcreate2(file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    hid_t scalar = H5Screate(H5S_SCALAR);
    hid_t attribute = H5_OK(H5Acreate2(group, "step", H5T_NATIVE_INT, scalar, H5P_DEFAULT, H5P_DEFAULT));

    H5_OK(H5Awrite(attribute, H5T_NATIVE_INT, &step));
    H5_OK(H5Aclose(attribute));
    H5Sclose(scalar);
    write_grid(group, step, style);
    H5_OK(H5Gclose(group));
}

/* With a flush after the first step, and a reopen before the last. */
static void write_file(const char *path, struct style style)
{
    hid_t access = parallel_access();
    hid_t file = H5_OK(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access));

    for (int step = 0; step < STEPS; step++) {
        if (step == 1)
            H5_OK(H5Fflush(file, H5F_SCOPE_GLOBAL));
        if (step == STEPS - 1) {
            H5_OK(H5Fclose(file));
            file = H5_OK(H5Fopen(path, H5F_ACC_RDWR, access));
        }
        write_step(file, step, style);
    }
    H5_OK(H5Fclose(file));
    H5Pclose(access);
}

static void check_file(hid_t file)
{
    static int values[ROWS][COLUMNS];

    for (int step = 0; step < STEPS; step++) {
        char name[32];
        snprintf(name, sizeof name, "step%d/grid", step);
        hid_t grid = H5_OK(H5Dopen2(file, name, H5P_DEFAULT));
        H5_OK(H5Dread(grid, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
        for (size_t row = 0; row < ROWS; row++) {
            for (size_t column = 0; column < COLUMNS; column++)
                REQUIRE_EQUAL(values[row][column], value_at(step, row, column));
        }
        H5_OK(H5Dclose(grid));
    }
}

static void read_file(const char *path)
{
    hid_t access = parallel_access();
    hid_t file = H5_OK(H5Fopen(path, H5F_ACC_RDONLY, access));
    check_file(file);
    H5_OK(H5Fclose(file));
    H5Pclose(access);
}

static void independent(const char *path)
{
    write_file(path, (struct style){0});
}

static void collective(const char *path)
{
    write_file(path, (struct style){.collective = true});
}

static void chunked(const char *path)
{
    write_file(path, (struct style){.collective = true, .chunked = true});
}

static void compressed(const char *path)
{
    write_file(path, (struct style){.collective = true, .chunked = true, .compressed = true});
}

/* Rank 0 goes back in through POSIX and `flock`, and adds a group that all must then see. */
static void serial_reopen(const char *path)
{
    collective(path);
    barrier();
    if (rank == 0) {
        REQUIRE(H5Fis_hdf5(path) > 0);
        hid_t file = H5_OK(H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT));
        check_file(file);
        H5_OK(H5Gclose(H5Gcreate2(file, "notes", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
        H5_OK(H5Fclose(file));
    }
    barrier();

    hid_t access = parallel_access();
    hid_t file = H5_OK(H5Fopen(path, H5F_ACC_RDONLY, access));
    REQUIRE(H5Lexists(file, "notes", H5P_DEFAULT) > 0);
    H5_OK(H5Fclose(file));
    H5Pclose(access);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"independent", independent, MPI_THREAD_SINGLE},
        {"collective", collective, MPI_THREAD_SINGLE},
        {"chunked", chunked, MPI_THREAD_SINGLE},
        {"compressed", compressed, MPI_THREAD_SINGLE},
        {"serial-reopen", serial_reopen, MPI_THREAD_SINGLE},
        {"read", read_file, MPI_THREAD_SINGLE},
    };
    return run_scenario(argc, argv, scenarios, LENGTH_OF(scenarios));
}
