/* What the MPI test programs share. A failed check says where and why, and ends the job. */
#pragma once

#include "tests/programs/pattern.h"

#include <mpi.h>
#include <stdbool.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

extern int rank, ranks;

#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))
#define REQUIRE(condition)                                                                                   \
    ((condition) ? (void)0 : fail("%s:%d: not true: %s", __FILE__, __LINE__, #condition))
#define REQUIRE_EQUAL(got, expected) require_equal((long long)(got), (long long)(expected), #got, __LINE__)
#define MPI_OK(call) require_success(call, #call)

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void require_equal(long long got, long long expected, const char *what, int line);
void require_success(int code, const char *call);

/* `offset` is where the bytes are in the file. */
void require_bytes(const char *got, const char *expected, size_t length, uint64_t offset);
void require_pattern(const char *got, uint64_t seed, uint64_t offset, size_t length);

/* Names what the program is doing, for the message of a later failure. */
void doing(const char *format, ...) __attribute__((format(printf, 1, 2)));

int class_of(int code);

void start_mpi(int thread_level);
void barrier(void);
void *allocate(size_t size); /* Zeroed. */

MPI_File open_file(MPI_Comm comm, const char *path, int mode);
MPI_Offset size_of(MPI_File file);
MPI_Count bytes_moved(const MPI_Status *status);

/* One call each, through the default view. */
void write_pattern(MPI_File file, uint64_t seed, MPI_Offset offset, int length);
void expect_pattern(MPI_File file, uint64_t seed, MPI_Offset offset, int length);

struct scenario {
    const char *name;
    void (*run)(const char *path);
    int thread_level;
};

/* The `main` of a program that is called as: PROGRAM SCENARIO PATH. */
int run_scenario(int argc, char **argv, const struct scenario *scenarios, size_t count);
