#include "tests/programs/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

int rank, ranks;
static char activity[256] = "start";

void doing(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(activity, sizeof activity, format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...)
{
    char message[2 * MPI_MAX_ERROR_STRING];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "rank %d, %s: %s\n", rank, activity, message);
    _exit(1);
}

void require_equal(long long got, long long expected, const char *what, int line)
{
    if (got != expected)
        fail("line %d: %s is %lld, not %lld", line, what, got, expected);
}

void require_success(int code, const char *call)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;

    if (code == MPI_SUCCESS)
        return;
    MPI_Error_string(code, text, &length);
    fail("%s: %s", call, text);
}

void require_bytes(const char *got, const char *expected, size_t length, uint64_t offset)
{
    if (memcmp(got, expected, length) == 0)
        return;
    size_t first = 0, last = length - 1;
    while (got[first] == expected[first])
        first++;
    while (got[last] == expected[last])
        last--;
    fail("wrong bytes from %zu to %zu; the first is 0x%02x, not 0x%02x", offset + first, offset + last,
         (unsigned char)got[first], (unsigned char)expected[first]);
}

void require_pattern(const char *got, uint64_t seed, uint64_t offset, size_t length)
{
    char expected[64 * KIB];
    for (size_t done = 0; done < length; done += sizeof expected) {
        size_t part = length - done < sizeof expected ? length - done : sizeof expected;
        pattern_fill(expected, seed, offset + done, part);
        require_bytes(got + done, expected, part, offset + done);
    }
}

int class_of(int code)
{
    int class;

    MPI_Error_class(code, &class);
    return class;
}

void start_mpi(int thread_level)
{
    int provided;
    MPI_OK(MPI_Init_thread(NULL, NULL, thread_level, &provided));
    REQUIRE_EQUAL(provided, thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    REQUIRE(memory);
    return memory;
}

MPI_File open_file(MPI_Comm comm, const char *path, int mode)
{
    MPI_File file;
    MPI_OK(MPI_File_open(comm, path, mode, MPI_INFO_NULL, &file));
    return file;
}

MPI_Offset size_of(MPI_File file)
{
    MPI_Offset size;
    MPI_OK(MPI_File_get_size(file, &size));
    return size;
}

MPI_Count bytes_moved(const MPI_Status *status)
{
    MPI_Count count;
    MPI_OK(MPI_Get_elements_x(status, MPI_BYTE, &count));
    return count;
}

void write_pattern(MPI_File file, uint64_t seed, MPI_Offset offset, int length)
{
    MPI_Status status;
    char *bytes = allocate(length);
    pattern_fill(bytes, seed, offset, length);
    MPI_OK(MPI_File_write_at(file, offset, bytes, length, MPI_BYTE, &status));
    REQUIRE_EQUAL(bytes_moved(&status), length);
    free(bytes);
}

void expect_pattern(MPI_File file, uint64_t seed, MPI_Offset offset, int length)
{
    MPI_Status status;
    char *bytes = allocate(length);
    memset(bytes, 0xee, length);
    MPI_OK(MPI_File_read_at(file, offset, bytes, length, MPI_BYTE, &status));
    REQUIRE_EQUAL(bytes_moved(&status), length);
    require_pattern(bytes, seed, offset, length);
    free(bytes);
}

int run_scenario(int argc, char **argv, const struct scenario *scenarios, size_t count)
{
    for (size_t i = 0; i < count && argc == 3; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            doing("%s", argv[1]);
            start_mpi(scenarios[i].thread_level);
            scenarios[i].run(argv[2]);
            return MPI_Finalize();
        }
    }
    fprintf(stderr, "usage: %s SCENARIO PATH, where SCENARIO is one of:\n", argv[0]);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "  %s\n", scenarios[i].name);
    return 2;
}
