/* One rank's read or write: from a buffer, a datatype and a view to the client's pieces. */
#include "common/clock.h"
#include "common/log.h"
#include "common/range.h"
#include "mpiio/datatype.h"
#include "mpiio/device.h"
#include "mpiio/file.h"
#include "mpiio/process.h"

#include <limits.h>
#include <stdlib.h>

enum {
    BATCH = 256,
    FIRST_ADDRESS = 4096,
    /* Irregular blocks in memory below this size are packed first, so that each does not cost a record. */
    SMALL_BLOCK = 512,
    STAGE_SIZE = 256 << 10,
    DEVICE_STAGE_SIZE = 4 << 20, /* Each copy from a GPU has a cost of its own. */
};

struct flow {
    struct client_file *cached;
    bool writing;
    struct cursor file;
    struct cursor memory;
    uint64_t done;
    struct write_series *series; /* It is set during a write that may take several client calls. */
};

static struct cursor cursor_at(const struct pattern *pattern, const void *buffer)
{
    return (struct cursor){.pattern = pattern, .base = (int64_t)(intptr_t)buffer};
}

static struct cursor packed_at(const void *buffer)
{
    return cursor_at(&byte_pattern, buffer);
}

static int submit(struct flow *flow, const struct piece *pieces, size_t count, uint64_t bytes)
{
    int error = flow->writing ? client_write_part(flow->cached, flow->series, pieces, count)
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

static int move_staged(struct flow *flow, uint64_t bytes, bool on_device)
{
    const uint64_t room = min_u64(bytes, on_device ? DEVICE_STAGE_SIZE : STAGE_SIZE);
    char *stage = malloc(room);
    int error = stage ? 0 : -ENOMEM;

    for (uint64_t start = 0; !error && start < bytes && flow->done == start; start += room) {
        const uint64_t length = min_u64(bytes - start, room);
        struct cursor packed = packed_at(stage);

        if (flow->writing && on_device)
            error = device_gather(&flow->memory, stage, length);
        else if (flow->writing)
            pattern_gather(&flow->memory, stage, length);
        error = error ? error : move_direct(flow, &packed, length);
        if (!flow->writing && !on_device)
            pattern_scatter(&flow->memory, stage, flow->done - start);
        else if (!flow->writing && !error)
            error = device_scatter(&flow->memory, stage, flow->done - start);
    }
    free(stage);
    return error;
}

static int move_in_parts(struct flow *flow, uint64_t bytes, bool on_device)
{
    const struct pattern *view = flow->file.pattern;
    const struct pattern *item = flow->memory.pattern;

    if (on_device)
        return move_staged(flow, bytes, true);
    if (!pattern_is_dense(item) && item->size / item->blocks < SMALL_BLOCK &&
        (pattern_is_dense(view) || view->size / view->blocks > item->size / item->blocks))
        return move_staged(flow, bytes, false);
    return move_direct(flow, &flow->memory, bytes);
}

static int write_in_parts(struct flow *flow, uint64_t bytes, bool on_device)
{
    const struct flow start = *flow;
    bool again = true;
    int error = 0;

    for (int round = 0; !error && again && round < 2; round++) {
        struct write_series series = NEW_WRITE_SERIES;

        *flow = start;
        flow->series = &series;
        error = move_in_parts(flow, bytes, on_device);
        flow->series = NULL;
        const int uncommitted = client_end_series(flow->cached, &series, &again);
        error = error ? error : uncommitted;
    }
    return error;
}

static int move_native(struct flow *flow, uint64_t bytes)
{
    const bool on_device = device_holds(&flow->memory);

    if (!on_device && pattern_is_dense(flow->memory.pattern) && pattern_is_dense(flow->file.pattern)) {
        struct piece piece = {.offset = (uint64_t)flow->file.base + flow->file.position,
                              .length = bytes,
                              .memory = (char *)(intptr_t)flow->memory.base, /* NOLINT(*-int-to-ptr) */
                              .count = 1};
        return submit(flow, &piece, 1, bytes);
    }
    return flow->writing ? write_in_parts(flow, bytes, on_device) : move_in_parts(flow, bytes, on_device);
}

/* MPI 3 converts at most INT_MAX items in a call. */
static void convert_external32(const struct flow *flow, const struct access *access, char *packed,
                               uint64_t bytes, bool packs)
{
    MPI_Aint position = 0;

    for (MPI_Count done = 0; done < access->count; done += INT_MAX) {
        const int count = (int)min_u64((uint64_t)(access->count - done), INT_MAX);
        char *items = (char *)access->buffer + done * flow->memory.pattern->extent;

        if (packs)
            PMPI_Pack_external("external32", items, count, access->type, packed, (MPI_Aint)bytes, &position);
        else
            PMPI_Unpack_external("external32", packed, (MPI_Aint)bytes, &position, items, count,
                                 access->type);
    }
}

static int move_external32(struct flow *flow, const struct access *access, uint64_t bytes)
{
    char *packed = calloc(bytes, 1);
    struct cursor memory = packed_at(packed);

    if (!packed)
        return -ENOMEM;
    /* A read packs too, so that what lies past the end of the file keeps its value. */
    convert_external32(flow, access, packed, bytes, true);
    int error = move_direct(flow, &memory, bytes);
    if (!error && !access->writing)
        convert_external32(flow, access, packed, bytes, false);
    free(packed);
    return error;
}

static int move(struct flow *flow, const struct access *access, uint64_t bytes)
{
    return access->is_external32 ? move_external32(flow, access, bytes) : move_native(flow, bytes);
}

static int move_atomically(struct open_file *file, struct flow *flow, const struct access *access,
                           uint64_t bytes)
{
    pthread_mutex_lock(&file->turn);
    int error = client_lock(flow->cached);
    if (!error) {
        error = move(flow, access, bytes);
        const int unlock_error = client_unlock(flow->cached);
        error = error ? error : unlock_error;
    }
    pthread_mutex_unlock(&file->turn);
    return error;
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

/* Threads may lose each other's additions, which the caller accepts because a locked add would cost more. */
static void add_loosely(_Atomic uint64_t *counter, uint64_t amount)
{
    const uint64_t sum = atomic_load_explicit(counter, memory_order_relaxed) + amount;

    atomic_store_explicit(counter, sum, memory_order_relaxed);
}

static int carry_out(struct open_file *file, struct flow *flow, const struct access *access, uint64_t bytes)
{
    /* With MPI_BOTTOM, the type has the addresses. */
    if (!access->buffer && flow->memory.pattern->runs[0].offset < FIRST_ADDRESS)
        return explain(ERROR_BUFFER, "cannot access %s: the buffer is NULL.", file->path);
    if (!is_in_range(&flow->file, bytes))
        return explain(-EFBIG, "cannot access %s: the offset is outside what a file can have.", file->path);

    const unsigned weight = client_timing_weight(bytes);
    const double start = weight ? seconds_now() : 0;
    const int error =
        file->is_atomic ? move_atomically(file, flow, access, bytes) : move(flow, access, bytes);

    if (weight)
        blocked_end(start, weight);
    if (access->writing)
        atomic_store_explicit(&file->wrote, true, memory_order_relaxed);
    else
        add_loosely(&file->bytes_read, flow->done);
    return error;
}

int transfer(struct open_file *file, const struct access *access, uint64_t *done)
{
    const struct pattern *item = datatype_pattern(access->type);
    const struct pattern *view = file->view.pattern;
    uint64_t bytes = 0;

    *done = 0;
    if (!item)
        return -ENOMEM;
    const uint64_t stored = access->is_external32 ? datatype_external_size(access->type) : item->size;
    if (__builtin_mul_overflow(stored, access->count, &bytes))
        bytes = UINT64_MAX;
    if (bytes == 0 || view->size == 0)
        return 0;
    if (file->mode & (access->writing ? MPI_MODE_RDONLY : MPI_MODE_WRONLY))
        return explain(access->writing ? -EROFS : -EACCES, "%s is not open for %s.", file->path,
                       access->writing ? "writing" : "reading");

    /* The pointer moves first, since another thread may get in during the copy. */
    const uint64_t position =
        access->at_pointer ? atomic_fetch_add(&file->position, bytes) : access->position;
    struct flow flow = {.cached = file->cached,
                        .writing = access->writing,
                        .file = {.pattern = view, .base = file->view.displacement, .position = position},
                        .memory = cursor_at(item, access->buffer)};
    const int error = carry_out(file, &flow, access, bytes);

    /* At the end of the file, ROMIO leaves the pointer of a dense view there, and Open MPI's own I/O beyond.
     */
    if (access->at_pointer && flow.done < bytes &&
        (error || (pattern_is_dense(view) && !INTERFACE_IS_OPEN_MPI)))
        atomic_compare_exchange_strong(&file->position, &(uint64_t){position + bytes}, position + flow.done);
    *done = stored == item->size ? flow.done : flow.done / stored * item->size;
    return error;
}
