/* Parallel netCDF-4 as applications use it: a variable is defined, and then written, at each step. */
#include "tests/programs/check.h"

#include <netcdf.h>
#include <netcdf_par.h>

enum { ROWS = 300, COLUMNS = 1200 };

#define NC_OK(call) require_netcdf(call, #call)

static const char *const names[] = {"independent", "collective", "compressed"};
static int values[ROWS * COLUMNS];

static void require_netcdf(int code, const char *call)
{
    if (code != NC_NOERR)
        fail("%s: %s", call, nc_strerror(code));
}

static void write_file(const char *path)
{
    int first = COLUMNS * rank / ranks, width = COLUMNS * (rank + 1) / ranks - first;
    int file, variable, dimensions[2];

    NC_OK(nc_create_par(path, NC_NETCDF4 | NC_CLOBBER, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
    NC_OK(nc_def_dim(file, "row", ROWS, &dimensions[0]));
    NC_OK(nc_def_dim(file, "column", COLUMNS, &dimensions[1]));
    for (int n = 0; n < (int)LENGTH_OF(names); n++) {
        NC_OK(nc_def_var(file, names[n], NC_INT, 2, dimensions, &variable));
        if (n == 2)
            NC_OK(nc_def_var_deflate(file, variable, true, true, 1));
        NC_OK(nc_enddef(file));
        NC_OK(nc_var_par_access(file, variable, n == 0 ? NC_INDEPENDENT : NC_COLLECTIVE));
        for (int i = 0; i < ROWS * width; i++)
            values[i] = (n * ROWS + i / width) * COLUMNS + first + i % width;
        NC_OK(nc_put_vara_int(file, variable, (size_t[]){0, first}, (size_t[]){ROWS, width}, values));
    }
    NC_OK(nc_close(file));
}

static void read_file(const char *path)
{
    int file, variable;

    NC_OK(nc_open_par(path, NC_NOWRITE, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
    for (int n = 0; n < (int)LENGTH_OF(names); n++) {
        NC_OK(nc_inq_varid(file, names[n], &variable));
        NC_OK(nc_get_var_int(file, variable, values));
        for (int i = 0; i < ROWS * COLUMNS; i++)
            REQUIRE_EQUAL(values[i], n * ROWS * COLUMNS + i);
    }
    NC_OK(nc_close(file));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"write", write_file, MPI_THREAD_SINGLE},
        {"read", read_file, MPI_THREAD_SINGLE},
    };
    return run_scenario(argc, argv, scenarios, LENGTH_OF(scenarios));
}
