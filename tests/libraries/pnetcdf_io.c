/* PnetCDF as applications use it: a record in each of its three ways to write. */
#include "tests/programs/check.h"

#include <pnetcdf.h>
#include <signal.h>

enum { ROWS = 300, COLUMNS = 1200, RECORDS = 3 };

#define NC_OK(call) require_netcdf(call, #call)

static int values[ROWS * COLUMNS];

static void require_netcdf(int code, const char *call)
{
    if (code != NC_NOERR)
        fail("%s: %s", call, ncmpi_strerror(code));
}

static void write_record(int file, int grid, int record)
{
    int first = COLUMNS * rank / ranks, width = COLUMNS * (rank + 1) / ranks - first, request, outcome;
    MPI_Offset start[] = {record, 0, first}, count[] = {1, ROWS, width};

    for (int i = 0; i < ROWS * width; i++)
        values[i] = (record * ROWS + i / width) * COLUMNS + first + i % width;
    if (record == 0) {
        NC_OK(ncmpi_put_vara_int_all(file, grid, start, count, values));
    } else if (record == 1) {
        NC_OK(ncmpi_begin_indep_data(file)); /* Opens the file again, on MPI_COMM_SELF. */
        NC_OK(ncmpi_put_vara_int(file, grid, start, count, values));
        NC_OK(ncmpi_end_indep_data(file));
    } else {
        NC_OK(ncmpi_iput_vara_int(file, grid, start, count, values, &request));
        NC_OK(ncmpi_wait_all(file, 1, &request, &outcome));
        NC_OK(outcome);
    }
}

static void write_file(const char *path)
{
    static char history[3000];
    int file, grid, dimensions[3];

    NC_OK(ncmpi_create(MPI_COMM_WORLD, path, NC_CLOBBER | NC_64BIT_DATA, MPI_INFO_NULL, &file));
    NC_OK(ncmpi_def_dim(file, "time", NC_UNLIMITED, &dimensions[0]));
    NC_OK(ncmpi_def_dim(file, "row", ROWS, &dimensions[1]));
    NC_OK(ncmpi_def_dim(file, "column", COLUMNS, &dimensions[2]));
    NC_OK(ncmpi_def_var(file, "grid", NC_INT, 3, dimensions, &grid));
    NC_OK(ncmpi_enddef(file));
    for (int record = 0; record < RECORDS; record++)
        write_record(file, grid, record);

    /* A header that outgrows its room makes the library move all the data. */
    memset(history, 'h', sizeof history);
    NC_OK(ncmpi_redef(file));
    NC_OK(ncmpi_put_att_text(file, NC_GLOBAL, "history", sizeof history, history));
    NC_OK(ncmpi_enddef(file));
    NC_OK(ncmpi_close(file));
}

/* Independent access has each rank open the file once more. */
static void die_while_writing(const char *path)
{
    int file, grid;

    write_file(path);
    NC_OK(ncmpi_open(MPI_COMM_WORLD, path, NC_WRITE, MPI_INFO_NULL, &file));
    NC_OK(ncmpi_inq_varid(file, "grid", &grid));
    NC_OK(ncmpi_begin_indep_data(file));
    NC_OK(ncmpi_put_var1_int(file, grid, (MPI_Offset[]){0, 0, 0}, values));
    MPI_Barrier(MPI_COMM_WORLD);
    raise(SIGKILL);
}

static void read_file(const char *path)
{
    int file, grid;

    NC_OK(ncmpi_open(MPI_COMM_WORLD, path, NC_NOWRITE, MPI_INFO_NULL, &file));
    NC_OK(ncmpi_inq_varid(file, "grid", &grid));
    for (int record = 0; record < RECORDS; record++) {
        NC_OK(ncmpi_get_vara_int_all(file, grid, (MPI_Offset[]){record, 0, 0},
                                     (MPI_Offset[]){1, ROWS, COLUMNS}, values));
        for (int i = 0; i < ROWS * COLUMNS; i++)
            REQUIRE_EQUAL(values[i], record * ROWS * COLUMNS + i);
    }
    NC_OK(ncmpi_close(file));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"write", write_file, MPI_THREAD_SINGLE},
        {"killed", die_while_writing, MPI_THREAD_SINGLE},
        {"read", read_file, MPI_THREAD_SINGLE},
    };
    return run_scenario(argc, argv, scenarios, LENGTH_OF(scenarios));
}
