/* Makes calls of every kind, and writes what each gave to PATH.RANK.txt, for comparing with a run on the
 * MPI's own I/O. */
#include "tests/programs/check.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR, ROOM = 64 };

static FILE *out;
static int handled;
static int numbers[ROOM];
static MPI_Status status;

#define SAY(value) fprintf(out, "%d: %s: %lld\n", __LINE__, #value, (long long)(value))

/* `call` stores its result in `value`. */
#define SAY_RESULT(type, call)                                                                               \
    do {                                                                                                     \
        type value = 0;                                                                                      \
        MPI_OK(call);                                                                                        \
        fprintf(out, "%d: %s: %lld\n", __LINE__, #call, (long long)value);                                   \
    } while (0)

static void say_pointers(MPI_File file)
{
    barrier();
    SAY_RESULT(MPI_Offset, MPI_File_get_position(file, &value));
    SAY_RESULT(MPI_Offset, MPI_File_get_position_shared(file, &value));
    SAY_RESULT(MPI_Offset, MPI_File_get_size(file, &value));
    barrier();
}

static void say_read(const int *got)
{
    for (int i = 0; i < bytes_moved(&status) / 4; i++)
        SAY(got[i]);
}

static MPI_Datatype every_nth_int(void)
{
    MPI_Datatype type;

    MPI_Type_create_resized(MPI_INT, 0, ranks * (MPI_Aint)sizeof(int), &type);
    MPI_Type_commit(&type);
    return type;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
static void individual_pointer(MPI_File file)
{
    MPI_Datatype spaced = every_nth_int(), etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_Request request;
    int got[ROOM];

    MPI_OK(MPI_File_set_view(file, 4 * (MPI_Offset)rank, MPI_INT, spaced, "native", MPI_INFO_NULL));
    MPI_Type_free(&spaced);
    MPI_OK(MPI_File_write_all(file, numbers, 5, MPI_INT, &status));
    SAY(bytes_moved(&status));
    MPI_OK(MPI_File_write_all_begin(file, numbers + 5, 3, MPI_INT));
    MPI_OK(MPI_File_write_all_end(file, numbers + 5, &status));
    SAY(bytes_moved(&status));
    MPI_OK(MPI_File_iwrite_all(file, numbers + 8, 4, MPI_INT, &request));
    MPI_OK(MPI_Wait(&request, &status));
    say_pointers(file);
    MPI_OK(MPI_File_seek(file, -7, MPI_SEEK_CUR));
    MPI_OK(MPI_File_iread(file, got, 3, MPI_INT, &request));
    MPI_OK(MPI_Wait(&request, &status));
    say_read(got);
    SAY_RESULT(MPI_Offset, MPI_File_get_byte_offset(file, 9, &value));
    SAY_RESULT(MPI_Offset, MPI_File_get_view(file, &value, &etype, &filetype, representation));
    SAY(etype == MPI_INT && !strcmp(representation, "native"));
    SAY_RESULT(MPI_Aint, MPI_File_get_type_extent(file, filetype, &value));
    MPI_Type_free(&filetype);

    MPI_OK(MPI_File_set_view(file, 8, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    MPI_OK(MPI_File_seek(file, -2, MPI_SEEK_END));
    say_pointers(file);
    MPI_OK(MPI_File_read(file, got, 9, MPI_INT, &status));
    say_read(got);
    say_pointers(file);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void shared_pointer(MPI_File file)
{
    int got[ROOM];

    MPI_OK(MPI_File_set_view(file, 400, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    MPI_OK(MPI_File_write_ordered(file, numbers, rank + 1, MPI_INT, &status));
    say_pointers(file);
    SAY(class_of(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "unknown", MPI_INFO_NULL)));
    if (rank == ranks - 1)
        MPI_OK(MPI_File_write_shared(file, numbers + 20, 9, MPI_INT, &status));
    say_pointers(file);
    MPI_OK(MPI_File_seek_shared(file, 1, MPI_SEEK_SET));
    MPI_OK(MPI_File_read_ordered(file, got, 2, MPI_INT, &status));
    say_read(got);
    say_pointers(file);
}

static void external32(MPI_File file)
{
    double real = 1.5 + rank;
    int got[2];

    MPI_OK(MPI_File_set_view(file, 1000 + 100 * (MPI_Offset)rank, MPI_BYTE, MPI_BYTE, "external32",
                             MPI_INFO_NULL));
    MPI_OK(MPI_File_write(file, numbers, 2, MPI_INT, &status));
    MPI_OK(MPI_File_write(file, &real, 1, MPI_DOUBLE, &status));
    SAY_RESULT(MPI_Offset, MPI_File_get_position(file, &value));
    MPI_OK(MPI_File_read_at(file, 0, got, 2, MPI_INT, &status));
    say_read(got);
    MPI_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
}

static void count_error(MPI_File *file, int *code, ...)
{
    (void)file, (void)code;
    handled++;
}

static void errors(const char *path)
{
    MPI_Errhandler handler;
    MPI_File file, none;

    SAY(class_of(MPI_File_open(MPI_COMM_WORLD, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &none)));
    SAY(class_of(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE, MPI_INFO_NULL, &none)));
    file = open_file(MPI_COMM_WORLD, path, MPI_MODE_RDONLY);
#if MPI_VERSION >= 5
    SAY(MPI_File_fromint(MPI_File_toint(file)) == file);
#else
    SAY(MPI_File_f2c(MPI_File_c2f(file)) == file);
#endif
    SAY(class_of(MPI_File_write_at(file, 0, numbers, 1, MPI_INT, &status)));
    SAY(class_of(MPI_File_read_at(file, 0, numbers, -1, MPI_INT, &status)));
    SAY(class_of(MPI_File_read(file, numbers, 1, MPI_DATATYPE_NULL, &status)));
    SAY(class_of(MPI_File_seek(file, 0, 12345)));
    SAY(class_of(MPI_File_set_view(file, 0, MPI_DATATYPE_NULL, MPI_INT, "native", MPI_INFO_NULL)));
    SAY(class_of(MPI_File_sync(file)));

    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_File_open(MPI_COMM_WORLD, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &none);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    SAY(handled);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    MPI_File_write_at(file, 0, numbers, 1, MPI_INT, &status);
    MPI_File_read_at(file, 0, numbers, -1, MPI_INT, &status);
    SAY(handled);
    MPI_OK(MPI_File_close(&file));

    /* The next file does not inherit that handler. */
    file = open_file(MPI_COMM_WORLD, path, MPI_MODE_WRONLY | MPI_MODE_APPEND);
    SAY(class_of(MPI_File_read(file, numbers, 1, MPI_INT, &status)));
    SAY(handled);
    SAY_RESULT(int, MPI_File_get_amode(file, &value));
    SAY_RESULT(MPI_Offset, MPI_File_get_position(file, &value));
    MPI_OK(MPI_File_close(&file));
    SAY(file == MPI_FILE_NULL);
}

static void all_kinds(const char *path)
{
    char name[PATH_MAX];
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);
    MPI_Group group;

    snprintf(name, sizeof name, "%s.%d.txt", path, rank);
    REQUIRE((out = fopen(name, "w")));
    for (int i = 0; i < ROOM; i++)
        numbers[i] = 1000 * rank + i;
    individual_pointer(file);
    shared_pointer(file);
    external32(file);
    MPI_OK(MPI_File_set_atomicity(file, 1));
    SAY_RESULT(int, MPI_File_get_atomicity(file, &value));
    MPI_OK(MPI_File_get_group(file, &group));
    SAY_RESULT(int, MPI_Group_rank(group, &value));
    MPI_Group_free(&group);
    MPI_OK(MPI_File_close(&file));
    errors(path);

    file = open_file(MPI_COMM_WORLD, "brief", CREATE | MPI_MODE_DELETE_ON_CLOSE);
    write_pattern(file, 1, 0, KIB);
    MPI_OK(MPI_File_close(&file));
    barrier();
    SAY(access("brief", F_OK));
    REQUIRE(fclose(out) == 0);
}

/* In external32, a long is narrower than in memory. */
static void narrow_type(const char *path)
{
    const long values[] = {1, 2, 3};
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);

    MPI_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
    MPI_OK(MPI_File_write(file, values, 3, MPI_LONG, &status));
    MPI_OK(MPI_File_write(file, values, 3, MPI_LONG, &status));
    MPI_OK(MPI_File_close(&file));
}

/* Reads what `narrow_type` wrote. Open MPI's own I/O hangs in this. */
static void narrow_etype(const char *path)
{
    MPI_File file = open_file(MPI_COMM_WORLD, path, MPI_MODE_RDONLY);
    MPI_Datatype spaced;
    long got[2] = {0};

    MPI_OK(MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "external32", MPI_INFO_NULL));
    MPI_OK(MPI_File_read_at(file, 2, got, 2, MPI_LONG, &status));
    REQUIRE(got[0] == 3 && got[1] == 1 && bytes_moved(&status) == sizeof got);
    MPI_Type_vector(2, 1, 2, MPI_LONG, &spaced);
    MPI_Type_commit(&spaced);
    REQUIRE_EQUAL(MPI_File_set_view(file, 0, MPI_LONG, spaced, "external32", MPI_INFO_NULL),
                  MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_Type_free(&spaced);
    MPI_OK(MPI_File_close(&file));
}

/* The view must put each int where MPI_Unpack does. ROMIO 4.0 does not. */
static void indexed_subarrays(const char *path)
{
    enum { INTS = 24, CELLS = 5 * 4 * 6 };
    int expected[CELLS] = {0}, got[CELLS];
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);

    REQUIRE_EQUAL(ranks, 2);
    MPI_OK(MPI_File_set_size(file, sizeof expected));
    for (int turn = 0; turn < 2; turn++) {
        const int owner = turn ? rank : 1 - rank;
        MPI_Datatype block, view;

        MPI_Type_create_subarray(2, (int[]){4, 6}, (int[]){2, 3}, (int[]){1, 3 * owner}, MPI_ORDER_C, MPI_INT,
                                 &block);
        MPI_Type_indexed(3, (int[]){1, 2, 1}, (int[]){0, 1, 4}, block, &view);
        MPI_Type_commit(&view);
        for (int i = 0; i < INTS; i++)
            numbers[i] = 100 * (owner + 1) + i;
        MPI_Unpack(numbers, INTS * sizeof(int), &(int){0}, expected, 1, view, MPI_COMM_WORLD);
        MPI_OK(MPI_File_set_view(file, 0, MPI_INT, view, "native", MPI_INFO_NULL));
        MPI_Type_free(&view);
        MPI_Type_free(&block);
    }
    MPI_OK(MPI_File_write_all(file, numbers, INTS, MPI_INT, &status));
    MPI_OK(MPI_File_close(&file));
    file = open_file(MPI_COMM_WORLD, path, MPI_MODE_RDONLY);
    MPI_OK(MPI_File_read(file, got, CELLS, MPI_INT, &status));
    require_bytes((char *)got, (char *)expected, sizeof got, 0);
    MPI_OK(MPI_File_close(&file));
}

/* What is not portable, but works for two ranks on Open MPI's own I/O. */
static void liberties(const char *path)
{
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);
    const double value = rank + 1;

    /* It sets such a view, though it may return an error. */
    MPI_File_set_view(file, 64 * (MPI_Offset)rank, MPI_DOUBLE, MPI_BYTE, "native", MPI_INFO_NULL);
    for (int i = 0; i <= rank; i++)
        MPI_OK(MPI_File_write_at_all(file, i, &value, 1, MPI_DOUBLE, &status));
    MPI_OK(MPI_File_set_view(file, 200, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    MPI_OK(MPI_File_seek_shared(file, 8 + rank, MPI_SEEK_SET));
    MPI_OK(MPI_File_write_ordered(file, &value, 1, MPI_DOUBLE, &status));
    REQUIRE(MPI_File_write_at(file, 0, NULL, 1, MPI_INT, &status) != MPI_SUCCESS);
    MPI_OK(MPI_File_close(&file));
}

/* Rank 1 begins a split call only after rank 0 has. */
static void late_begin(const char *path)
{
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);

    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
    MPI_OK(MPI_File_write_at_all_begin(file, 4 * (MPI_Offset)rank, &rank, 1, MPI_INT));
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_OK(MPI_File_write_at_all_end(file, &rank, &status));
    MPI_OK(MPI_File_close(&file));
}

/* Prints the keys of an open file's hints. */
static void keys(const char *path)
{
    char key[MPI_MAX_INFO_KEY + 1];
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);
    MPI_Info info;
    int count;

    MPI_OK(MPI_File_get_info(file, &info));
    MPI_Info_get_nkeys(info, &count);
    for (int i = 0; i < count; i++) {
        MPI_Info_get_nthkey(info, i, key);
        puts(key);
    }
    MPI_Info_free(&info);
    MPI_OK(MPI_File_close(&file));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"all-kinds", all_kinds, MPI_THREAD_SINGLE},
        {"narrow-type", narrow_type, MPI_THREAD_SINGLE},
        {"narrow-etype", narrow_etype, MPI_THREAD_SINGLE},
        {"indexed-subarrays", indexed_subarrays, MPI_THREAD_SINGLE},
        {"liberties", liberties, MPI_THREAD_SINGLE},
        {"late-begin", late_begin, MPI_THREAD_SINGLE},
        {"keys", keys, MPI_THREAD_SINGLE},
    };
    return run_scenario(argc, argv, scenarios, LENGTH_OF(scenarios));
}
