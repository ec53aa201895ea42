/* random_io PATH SEED STEPS MAX_SIZE [barrier|sync|close]
 *
 * Random I/O on one file, checked against a plain byte array. All ranks draw the same steps, so each has the
 * whole array. The last word says what orders one step before the next. The array is left in PATH.expected.
 * With TRACE set, rank 0 prints what each rank does. */
#include "tests/programs/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_RUNS = 200 };

struct model {
    const char *path;
    MPI_File file;
    uint64_t random;
    char *bytes; /* Zeros from `size` to `limit`. */
    int size, limit;
    char *buffer; /* Twice `limit`. */
    bool trace;
};

/* Runs of the file, in order. */
struct access {
    int count;
    int offsets[MAX_RUNS], lengths[MAX_RUNS];
    bool regular;
    bool spaced; /* In memory, a byte lies between runs. */
};

static int below(struct model *model, int bound)
{
    return (int)(scramble(++model->random) % (bound > 0 ? bound : 1));
}

/* From 1 to `most`, and small as often as large. */
static int any_length(struct model *model, int most)
{
    return 1 + below(model, most >> below(model, 2) * below(model, 20));
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

static struct access draw_access(struct model *model, int start, int end, bool scattered)
{
    struct access access = {.regular = below(model, 2)};
    access.spaced = scattered && below(model, 3) == 0;
    int runs = scattered ? any_length(model, MAX_RUNS) : 1, room = (end - start) / runs;
    int length = any_length(model, room), gap = any_length(model, room) - 1;

    /* Half the accesses start near the front, where they meet. */
    for (int at = start + any_length(model, end - start) - 1; access.count < runs && at < end;
         access.count++) {
        if (access.count > 0 && at + length > end)
            break;
        access.offsets[access.count] = at;
        access.lengths[access.count] = least(length, end - at);
        at += length + gap;
        if (!access.regular) {
            length = any_length(model, room);
            gap = any_length(model, room) - 1;
        }
    }
    return access;
}

static void trace_access(const struct model *model, const char *verb, int actor, const struct access *access)
{
    if (!model->trace || access->count == 0)
        return;
    printf("  rank %d %s", actor, verb);
    for (int i = 0; i < access->count; i++)
        printf(" %d+%d", access->offsets[i], access->lengths[i]);
    putchar('\n');
}

static MPI_Datatype file_type(const struct access *access, MPI_Offset *start)
{
    MPI_Datatype type;
    *start = 0;
    if (access->count == 0) {
        MPI_Type_dup(MPI_BYTE, &type);
    } else if (access->regular && access->count > 1) {
        *start = access->offsets[0];
        MPI_Type_vector(access->count, access->lengths[0], access->offsets[1] - access->offsets[0], MPI_BYTE,
                        &type);
    } else {
        MPI_Type_indexed(access->count, access->lengths, access->offsets, MPI_BYTE, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

/* Collective, if only for the view. A write takes its bytes from the array. */
static void transfer_through_view(struct model *model, const struct access *access, bool writing,
                                  bool together)
{
    int places[MAX_RUNS], total = 0, count = access->count > 0;
    MPI_Offset start;
    MPI_Datatype in_file = file_type(access, &start), in_memory;
    MPI_File file = model->file;
    MPI_Status status;

    for (int i = 0; i < access->count; total += access->lengths[i++]) {
        places[i] = total + i * access->spaced;
        if (writing)
            memcpy(model->buffer + places[i], model->bytes + access->offsets[i], access->lengths[i]);
        else
            memset(model->buffer + places[i], 0xee, access->lengths[i]);
    }
    MPI_Type_indexed(access->count, access->lengths, places, MPI_BYTE, &in_memory);
    MPI_Type_commit(&in_memory);
    MPI_OK(MPI_File_set_view(file, start, MPI_BYTE, in_file, "native", MPI_INFO_NULL));
    if (writing)
        MPI_OK(
            (together ? MPI_File_write_all : MPI_File_write)(file, model->buffer, count, in_memory, &status));
    else
        MPI_OK(
            (together ? MPI_File_read_all : MPI_File_read)(file, model->buffer, count, in_memory, &status));
    REQUIRE(count == 0 || bytes_moved(&status) == total);
    for (int i = 0; i < access->count; i++)
        require_bytes(model->buffer + places[i], model->bytes + access->offsets[i], access->lengths[i],
                      access->offsets[i]);
    MPI_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    MPI_Type_free(&in_file);
    MPI_Type_free(&in_memory);
}

static void apply_write(struct model *model, int actor, const struct access *access)
{
    int seed = 1 + below(model, 1 << 20);
    trace_access(model, "writes", actor, access);
    for (int i = 0; i < access->count; i++) {
        pattern_fill(model->bytes + access->offsets[i], seed, access->offsets[i], access->lengths[i]);
        if (model->size < access->offsets[i] + access->lengths[i])
            model->size = access->offsets[i] + access->lengths[i];
    }
}

static void apply_resize(struct model *model, int size)
{
    if (model->trace)
        printf("  to %d\n", size);
    if (size < model->size)
        memset(model->bytes + size, 0, model->size - size);
    model->size = size;
}

/* Several overlapping writes by one rank, with nothing in between. */
static void write_alone(struct model *model)
{
    int actor = below(model, ranks);
    for (int left = 1 + below(model, 4); left > 0; left--) {
        struct access access = draw_access(model, 0, model->limit, false);
        apply_write(model, actor, &access);
        if (rank == actor)
            MPI_OK(MPI_File_write_at(model->file, access.offsets[0], model->bytes + access.offsets[0],
                                     access.lengths[0], MPI_BYTE, MPI_STATUS_IGNORE));
    }
}

/* Each rank, but for some that sit out, has a zone of its own. */
static void write_zones(struct model *model)
{
    int zone = any_length(model, model->limit / ranks), shift = below(model, ranks);
    struct access own = {0};

    for (int actor = 0; actor < ranks; actor++) {
        int start = (actor + shift) % ranks * zone;
        struct access access = draw_access(model, start, start + zone, true);
        if (below(model, 4) == 0)
            continue;
        apply_write(model, actor, &access);
        if (actor == rank)
            own = access;
    }
    transfer_through_view(model, &own, true, below(model, 2));
}

/* The runs of one access are dealt to the ranks in turn. */
static void write_interleaved(struct model *model)
{
    struct access all = draw_access(model, 0, model->limit, true), own = all;
    int shift = below(model, ranks);

    apply_write(model, -1, &all);
    own.count = 0;
    for (int i = (rank + shift) % ranks; i < all.count; i += ranks, own.count++) {
        own.offsets[own.count] = all.offsets[i];
        own.lengths[own.count] = all.lengths[i];
    }
    transfer_through_view(model, &own, true, below(model, 2));
}

static void read_range(struct model *model, int offset, int length)
{
    MPI_Status status;
    int expected = offset < model->size ? least(length, model->size - offset) : 0;

    memset(model->buffer, 0xee, length);
    MPI_OK(MPI_File_read_at(model->file, offset, model->buffer, length, MPI_BYTE, &status));
    REQUIRE_EQUAL(bytes_moved(&status), expected);
    require_bytes(model->buffer, model->bytes + offset, expected, offset);
}

static void read_alone(struct model *model)
{
    int actor = below(model, ranks);
    struct access access = draw_access(model, 0, model->limit, false);
    trace_access(model, "reads", actor, &access);
    if (rank == actor)
        read_range(model, access.offsets[0], access.lengths[0]);
}

static void read_views(struct model *model)
{
    struct access own = {0};
    for (int actor = 0; actor < ranks; actor++) {
        struct access access = draw_access(model, 0, model->size, true);
        trace_access(model, "reads", actor, &access);
        if (actor == rank)
            own = access;
    }
    transfer_through_view(model, &own, false, below(model, 2));
}

static void ask_size(struct model *model)
{
    if (rank == below(model, ranks))
        REQUIRE_EQUAL(size_of(model->file), model->size);
}

static void resize(struct model *model)
{
    apply_resize(model, model->limit - any_length(model, model->limit));
    MPI_OK(MPI_File_set_size(model->file, model->size));
}

static void sync_file(struct model *model)
{
    MPI_OK(MPI_File_sync(model->file));
}

static void open_model(struct model *model)
{
    MPI_Info hints;
    MPI_Info_create(&hints);
    /* Stock ROMIO's read-modify-write fills holes with garbage, and this test must pass there too. */
    MPI_Info_set(hints, "romio_ds_write", "disable");
    MPI_Info_set(hints, "romio_cb_write", "disable");
    MPI_OK(MPI_File_open(MPI_COMM_WORLD, model->path, MPI_MODE_CREATE | MPI_MODE_RDWR, hints, &model->file));
    MPI_Info_free(&hints);
}

static void close_model(struct model *model)
{
    MPI_OK(MPI_File_close(&model->file));
    barrier();
}

static void reopen(struct model *model)
{
    close_model(model);
    open_model(model);
}

/* Through the guard, this flushes the file while it is open. */
static void posix_read(struct model *model)
{
    struct stat attributes;
    if (rank != below(model, ranks))
        return;
    REQUIRE(stat(model->path, &attributes) == 0);
    REQUIRE_EQUAL(attributes.st_size, model->size);
    int fd = open(model->path, O_RDONLY);
    REQUIRE_EQUAL(read(fd, model->buffer, model->limit), model->size);
    require_bytes(model->buffer, model->bytes, model->size, 0);
    close(fd);
}

static void posix_write(struct model *model)
{
    int actor = below(model, ranks);
    struct access access = draw_access(model, 0, model->limit, false);

    close_model(model);
    apply_write(model, actor, &access);
    if (rank == actor) {
        int fd = open(model->path, O_WRONLY), offset = access.offsets[0];
        REQUIRE_EQUAL(pwrite(fd, model->bytes + offset, access.lengths[0], offset), access.lengths[0]);
        close(fd);
    }
    barrier();
    open_model(model);
}

static void posix_truncate(struct model *model)
{
    close_model(model);
    apply_resize(model, below(model, model->limit));
    if (rank == below(model, ranks))
        REQUIRE(truncate(model->path, model->size) == 0);
    barrier();
    open_model(model);
}

static const struct step {
    const char *name;
    int percent;
    void (*run)(struct model *model);
} steps[] = {
    {"write alone", 24, write_alone},
    {"write zones", 10, write_zones},
    {"interleave", 10, write_interleaved},
    {"read alone", 24, read_alone},
    {"read views", 10, read_views},
    {"size", 8, ask_size},
    {"resize", 5, resize},
    {"sync", 2, sync_file},
    {"reopen", 3, reopen},
    {"POSIX read", 2, posix_read},
    {"POSIX write", 1, posix_write},
    {"POSIX truncate", 1, posix_truncate},
};

static const struct step *draw_step(struct model *model)
{
    const struct step *step = steps;
    for (int roll = below(model, 100); roll >= step->percent; step++)
        roll -= step->percent;
    return step;
}

static void order_steps(struct model *model, const char *order)
{
    if (strcmp(order, "close") == 0) {
        reopen(model);
    } else if (strcmp(order, "sync") == 0) {
        sync_file(model);
        barrier();
        sync_file(model);
    }
    barrier();
}

static void save_array(const struct model *model)
{
    char *path;
    REQUIRE(asprintf(&path, "%s.expected", model->path) > 0);
    FILE *stream = fopen(path, "w");
    REQUIRE(stream);
    REQUIRE_EQUAL(fwrite(model->bytes, 1, model->size, stream), model->size);
    REQUIRE(fclose(stream) == 0);
    free(path);
}

int main(int argc, char **argv)
{
    start_mpi(MPI_THREAD_SINGLE);
    REQUIRE(argc == 5 || argc == 6);
    struct model model = {
        .path = argv[1],
        .random = (uint64_t)parse_bytes(argv[2]) << 32,
        .limit = (int)parse_bytes(argv[4]),
        .trace = rank == 0 && getenv("TRACE"),
    };
    model.bytes = allocate(model.limit);
    model.buffer = allocate(2 * (size_t)model.limit);
    setlinebuf(stdout);

    open_model(&model);
    for (int n = 1; n <= parse_bytes(argv[3]); n++) {
        const struct step *step = draw_step(&model);
        doing("seed %s, step %d (%s)", argv[2], n, step->name);
        if (model.trace)
            printf("%d %s\n", n, step->name);
        step->run(&model);
        order_steps(&model, argc == 6 ? argv[5] : "barrier");
    }
    doing("seed %s, last read", argv[2]);
    read_range(&model, 0, model.limit);
    close_model(&model);
    if (rank == 0)
        save_array(&model);
    free(model.bytes);
    free(model.buffer);
    return MPI_Finalize();
}
