/* The corners of MPI-IO that MPICH's own tests leave out. */
#include "tests/programs/check.h"

#include <unistd.h>

enum { CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR, ITEMS = 2, ROOM = 4096 };

static MPI_Datatype constructed(int kind)
{
    const int lengths[] = {2, 1, 3}, places[] = {1, 5, 9}, sizes[] = {6, 8};
    const MPI_Aint bytes[] = {4, 24, 40};
    MPI_Datatype type, inner;

    MPI_Type_vector(2, 1, 3, MPI_INT, &inner);
    switch (kind) {
    case 0:
        MPI_Type_contiguous(3, inner, &type);
        break;
    case 1:
        MPI_Type_vector(3, 2, 4, inner, &type);
        break;
    case 2:
        MPI_Type_create_hvector(3, 2, 44, inner, &type);
        break;
    case 3:
        MPI_Type_indexed(3, lengths, places, inner, &type);
        break;
    case 4:
        MPI_Type_create_hindexed(3, lengths, bytes, MPI_INT, &type);
        break;
    case 5:
        MPI_Type_create_indexed_block(3, 2, places, inner, &type);
        break;
    case 6:
        MPI_Type_create_hindexed_block(3, 2, bytes, MPI_INT, &type);
        break;
    case 7:
        MPI_Type_create_struct(3, lengths, bytes, (MPI_Datatype[]){MPI_INT, inner, MPI_INT}, &type);
        break;
    case 8:
        MPI_Type_create_subarray(2, sizes, (int[]){2, 3}, (int[]){1, 4}, MPI_ORDER_FORTRAN, MPI_INT, &type);
        break;
    case 9:
        MPI_Type_create_darray(4, 3, 2, sizes, (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
                               (int[]){MPI_DISTRIBUTE_DFLT_DARG, 3}, (int[]){2, 2}, MPI_ORDER_C, MPI_INT,
                               &type);
        break;
    case 10:
        MPI_Type_create_resized(inner, 0, 100, &type);
        break;
    default:
        MPI_Type_dup(inner, &type);
    }
    MPI_Type_commit(&type);
    MPI_Type_free(&inner);
    return type;
}

/* MPI's own packing says where the bytes of a view, and of a buffer, belong. */
static void constructors(const char *path)
{
    char source[ROOM], packed[ROOM];

    pattern_fill(source, 1, 0, ROOM);
    for (int kind = 0; kind < 12; kind++) {
        char expected[ROOM] = {0}, got[ROOM] = {0};
        MPI_File file = open_file(MPI_COMM_SELF, path, CREATE | MPI_MODE_DELETE_ON_CLOSE);
        MPI_Datatype type = constructed(kind);
        int length = 0;

        doing("constructor %d", kind);
        MPI_Pack(source, ITEMS, type, packed, ROOM, &length, MPI_COMM_SELF);
        MPI_Unpack(packed, length, &(int){0}, expected, ITEMS, type, MPI_COMM_SELF);
        MPI_OK(MPI_File_write_at(file, 0, got, ROOM, MPI_BYTE, MPI_STATUS_IGNORE));
        MPI_OK(MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL));
        MPI_OK(MPI_File_write(file, source, ITEMS, type, MPI_STATUS_IGNORE));
        MPI_OK(MPI_File_read_at(file, 0, got, length / 4, MPI_INT, MPI_STATUS_IGNORE));
        require_bytes(got, packed, (size_t)length, 0);
        MPI_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
        MPI_OK(MPI_File_read(file, got, ROOM, MPI_BYTE, MPI_STATUS_IGNORE));
        require_bytes(got, expected, ROOM, 0);
        MPI_OK(MPI_File_close(&file));
        MPI_Type_free(&type);
        REQUIRE(access(path, F_OK) != 0);
    }
}

static void modes(const char *path)
{
    MPI_File file = open_file(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY), none;
    MPI_Offset position;
    char byte;

    write_pattern(file, 1, 0, KIB);
    REQUIRE_EQUAL(class_of(MPI_File_read_at(file, 0, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_ACCESS);
    MPI_OK(MPI_File_close(&file));
    REQUIRE_EQUAL(class_of(MPI_File_open(MPI_COMM_WORLD, path, CREATE | MPI_MODE_EXCL, MPI_INFO_NULL, &none)),
                  MPI_ERR_FILE_EXISTS);
    REQUIRE_EQUAL(class_of(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE, MPI_INFO_NULL, &none)),
                  MPI_ERR_AMODE);
    REQUIRE_EQUAL(class_of(MPI_File_delete("none", MPI_INFO_NULL)), MPI_ERR_NO_SUCH_FILE);

    file = open_file(MPI_COMM_WORLD, path, MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_UNIQUE_OPEN);
    MPI_OK(MPI_File_get_position(file, &position));
    REQUIRE_EQUAL(position, KIB);
    MPI_OK(MPI_File_get_position_shared(file, &position));
    REQUIRE_EQUAL(position, KIB);
    REQUIRE_EQUAL(class_of(MPI_File_write_at(file, 0, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE)),
                  MPI_ERR_READ_ONLY);
    MPI_OK(MPI_File_close(&file));

    file = open_file(MPI_COMM_WORLD, path, MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND);
    MPI_OK(MPI_File_write_ordered_begin(file, &(char){0}, 1, MPI_BYTE));
    MPI_OK(MPI_File_write_ordered_end(file, &(char){0}, MPI_STATUS_IGNORE));
    MPI_OK(MPI_File_close(&file));
}

static void large_count(const char *path)
{
    const MPI_Count count = ((MPI_Count)1 << 31) + 8;
    MPI_File file = open_file(MPI_COMM_WORLD, path, CREATE);
    char *bytes = allocate((size_t)count);
    MPI_Status status;

    pattern_fill(bytes + count - 16, 1, (uint64_t)count - 16, 16);
#if MPI_VERSION >= 4
    MPI_OK(MPI_File_write_at_c(file, 0, bytes, count, MPI_BYTE, &status));
#else
    MPI_OK(MPI_File_write_at(file, 0, bytes, (int)(count / 8), MPI_INT64_T, &status));
#endif
    REQUIRE_EQUAL(bytes_moved(&status), count);
    expect_pattern(file, 1, count - 16, 16);
    MPI_OK(MPI_File_close(&file));
    free(bytes);
}

static void require_hint(MPI_Info info, const char *key, const char *expected)
{
    char value[32] = "";
    int found;

    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    if (strcmp(value, expected) != 0)
        fail("the hint %s is '%s', not '%s'", key, value, expected);
}

/* On the Lustre stand-in, which clamps the count to 4. */
static void hints(const char *path)
{
    MPI_File file;
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_set(info, "univistor_flush", "SYNC");
    MPI_Info_set(info, "striping_factor", "7");
    MPI_OK(MPI_File_open(MPI_COMM_WORLD, path, CREATE, info, &file));
    write_pattern(file, 1, 0, MIB);
    MPI_OK(MPI_File_close(&file));
    MPI_OK(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, info, &file));
    MPI_Info_set(info, "univistor_tier", "tape");
    REQUIRE_EQUAL(class_of(MPI_File_open(MPI_COMM_WORLD, path, CREATE, info, &(MPI_File){0})),
                  MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);
    MPI_OK(MPI_File_get_info(file, &info));
    require_hint(info, "univistor_flush", "sync");
    require_hint(info, "striping_factor", "4");
    MPI_Info_free(&info);
    MPI_OK(MPI_File_close(&file));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"constructors", constructors, MPI_THREAD_SINGLE},
        {"modes", modes, MPI_THREAD_SINGLE},
        {"large-count", large_count, MPI_THREAD_SINGLE},
        {"hints", hints, MPI_THREAD_SINGLE},
    };
    return run_scenario(argc, argv, scenarios, LENGTH_OF(scenarios));
}
