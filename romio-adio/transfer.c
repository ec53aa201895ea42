/* One rank's read or write: from a buffer, a datatype and a view to the client's pieces. */
#include "common/log.h"
#include "romio-adio/datatype.h"
#include "romio-adio/driver.h"

enum {
    BATCH = 256,
    /* Irregular blocks in memory below this size are packed first, so that each does not cost a record. */
    SMALL_BLOCK = 512,
    STAGE_SIZE = 256 << 10,
    /* Reading the clock twice would be a fifth of a small call, so most of those go untimed. The period is
     * prime, to stay out of step with whatever happens once a chunk. */
    ALWAYS_TIMED_SIZE = 32 << 10,
    ALWAYS_TIMED_CALLS = 1024,
    SAMPLE_PERIOD = 31,
};

struct flow {
    struct client_file *cached;
    bool writing;
    struct cursor file;
    struct cursor memory;
    uint64_t done;
};

static struct cursor cursor_at(const struct pattern *pattern, const void *buffer)
{
    return (struct cursor){.pattern = pattern, .base = (int64_t)(intptr_t)buffer};
}

static struct cursor packed_at(const void *buffer)
{
    static struct run byte = {.length = 1, .count = 1};
    static const struct pattern bytes = {.runs = &byte, .count = 1, .size = 1, .blocks = 1, .extent = 1};

    return cursor_at(&bytes, buffer);
}

static int submit(struct flow *flow, const struct piece *pieces, size_t count, uint64_t bytes)
{
    int error = flow->writing ? client_write(flow->cached, pieces, count)
                              : client_read(flow->cached, pieces, count, &bytes);

    if (!error)
        flow->done += bytes;
    return error;
}

/* Stops early at the end of the file. */
static int move_direct(struct flow *flow, struct cursor *memory, uint64_t bytes)
{
    struct piece pieces[BATCH];
    uint64_t goal = flow->done + bytes;
    int error = 0;

    while (!error && bytes > 0 && flow->done + bytes == goal) {
        uint64_t before = bytes;
        size_t count = pattern_pair(&flow->file, memory, &bytes, pieces, BATCH);
        error = submit(flow, pieces, count, before - bytes);
    }
    return error;
}

static int move_staged(struct flow *flow, uint64_t bytes)
{
    char *stage = malloc(bytes < STAGE_SIZE ? bytes : STAGE_SIZE);
    int error = stage ? 0 : -ENOMEM;

    for (uint64_t start = 0; !error && start < bytes && flow->done == start; start += STAGE_SIZE) {
        uint64_t length = bytes - start < STAGE_SIZE ? bytes - start : STAGE_SIZE;
        struct cursor packed = packed_at(stage);
        if (flow->writing)
            pattern_gather(&flow->memory, stage, length);
        error = move_direct(flow, &packed, length);
        if (!flow->writing)
            pattern_scatter(&flow->memory, stage, flow->done - start);
    }
    free(stage);
    return error;
}

static int move_native(struct flow *flow, uint64_t bytes)
{
    const struct pattern *view = flow->file.pattern;
    const struct pattern *item = flow->memory.pattern;

    if (pattern_is_dense(item) && pattern_is_dense(view)) {
        struct piece piece = {.offset = (uint64_t)flow->file.base + flow->file.position,
                              .length = bytes,
                              .memory = (char *)(intptr_t)flow->memory.base, /* NOLINT(*-int-to-ptr) */
                              .count = 1};
        return submit(flow, &piece, 1, bytes);
    }
    if (!pattern_is_dense(item) && item->size / item->blocks < SMALL_BLOCK &&
        (pattern_is_dense(view) || view->size / view->blocks > item->size / item->blocks))
        return move_staged(flow, bytes);
    return move_direct(flow, &flow->memory, bytes);
}

static void pack_external32(const struct access *access, char *packed, uint64_t bytes)
{
    MPI_Aint position = 0;

    PMPI_Pack_external("external32", access->buffer, access->count, access->type, packed, (MPI_Aint)bytes,
                       &position);
}

/* As in stock ROMIO, a call covers the bytes that it would in native form. Types that are narrower in
 * external32, such as long, leave the rest of them as zeros. */
static int move_external32(struct flow *flow, const struct access *access, uint64_t bytes)
{
    char *packed = calloc(bytes, 1);
    struct cursor memory = packed_at(packed);
    MPI_Aint position = 0;

    if (!packed)
        return -ENOMEM;
    /* A read packs too, so that what lies past the end of the file keeps its value. */
    pack_external32(access, packed, bytes);
    int error = move_direct(flow, &memory, bytes);
    if (!error && !access->writing)
        PMPI_Unpack_external("external32", packed, (MPI_Aint)bytes, &position, access->buffer, access->count,
                             access->type);
    free(packed);
    return error;
}

static int move(struct flow *flow, const struct access *access, uint64_t bytes, bool external32)
{
    return external32 ? move_external32(flow, access, bytes) : move_native(flow, bytes);
}

/* The lock at the home server keeps other ranks out, and ROMIO's keeps other threads out. */
static int move_atomically(struct flow *flow, const struct access *access, uint64_t bytes, bool external32)
{
    int error = client_lock(flow->cached);

    if (error)
        return error;
    error = move(flow, access, bytes, external32);
    int unlock_error = client_unlock(flow->cached);
    return error ? error : unlock_error;
}

/* Whether the access stays below the largest offset that a file can have. */
static bool is_in_range(const struct cursor *file, uint64_t bytes)
{
    const struct pattern *view = file->pattern;
    int64_t end = 0;

    if (__builtin_add_overflow(file->position, bytes, &end))
        return false;
    if (!pattern_is_dense(view)) {
        const struct run *last = &view->runs[view->count - 1];
        int64_t reach = last->offset + (int64_t)(last->count - 1) * last->stride + (int64_t)last->length;
        if (__builtin_mul_overflow((end - 1) / (int64_t)view->size, view->extent, &end) ||
            end + view->runs[0].offset + file->base < 0 || __builtin_add_overflow(end, reach, &end))
            return false;
    }
    return !__builtin_add_overflow(end, file->base, &end);
}

static uint64_t start_position(ADIO_File fd, const struct access *access)
{
    uint64_t position = 0;

    if (access->origin == AT_POINTER)
        return file_of(fd)->position;
    if (access->origin == AT_BYTE)
        return (uint64_t)access->offset - (uint64_t)fd->disp;
    return __builtin_mul_overflow(access->offset, fd->etype_size, &position) ? UINT64_MAX : position;
}

/* How many calls this one's time stands for. */
static unsigned timing_weight(uint64_t bytes)
{
    static uint64_t small_calls;

    if (bytes >= ALWAYS_TIMED_SIZE || ++small_calls <= ALWAYS_TIMED_CALLS)
        return 1;
    return small_calls % SAMPLE_PERIOD == 0 ? SAMPLE_PERIOD : 0;
}

static int carry_out(ADIO_File fd, struct flow *flow, const struct access *access, uint64_t bytes)
{
    unsigned weight = timing_weight(bytes);
    double start = weight ? seconds_now() : 0;
    int error = 0;

    if (fd->atomicity) {
        error = move_atomically(flow, access, bytes, fd->is_external32);
    } else if (bytes < ALWAYS_TIMED_SIZE) {
        error = move(flow, access, bytes, fd->is_external32);
    } else {
        /* Threads copy side by side. */
        MPIR_Ext_cs_exit();
        error = move(flow, access, bytes, fd->is_external32);
        MPIR_Ext_cs_enter();
    }
    if (weight)
        blocked_end(start, weight);
    return error;
}

int transfer(ADIO_File fd, const struct access *access, uint64_t *done)
{
    struct open_file *file = file_of(fd);
    const struct pattern *item = datatype_pattern(access->type);
    uint64_t position = start_position(fd, access);
    struct flow flow = {.cached = file->cached,
                        .writing = access->writing,
                        .file = {.pattern = file->view, .base = fd->disp, .position = position},
                        .memory = cursor_at(item, access->buffer)};

    *done = 0;
    if (!item)
        return -ENOMEM;

    uint64_t bytes = item->size * (uint64_t)access->count;
    if (bytes == 0 || file->view->size == 0)
        return 0;
    if (fd->access_mode & (access->writing ? ADIO_RDONLY : ADIO_WRONLY))
        return explain(access->writing ? -EROFS : -EACCES, "%s is not open for %s.", fd->filename,
                       access->writing ? "writing" : "reading");
    if (!is_in_range(&flow.file, bytes))
        return explain(-EFBIG, "cannot access %s: the offset is outside what a file can have.", fd->filename);

    /* The pointer moves first, since another thread may get in during the copy. */
    if (access->origin == AT_POINTER)
        file->position += bytes;
    int error = carry_out(fd, &flow, access, bytes);
    if (access->origin == AT_POINTER && file->position == position + bytes &&
        (error || pattern_is_dense(file->view)))
        file->position = position + flow.done;

    file->wrote |= access->writing;
    file->bytes_read += access->writing ? 0 : flow.done;
    *done = flow.done;
    return error;
}
