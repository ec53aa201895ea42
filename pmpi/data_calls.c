/* The reads and writes. */
#include "mpiio/datatype.h"
#include "pmpi/handles.h"
#include "pmpi/native.h"

#include <limits.h>

enum origin { ORIGIN_OFFSET, ORIGIN_POINTER, ORIGIN_SHARED };

struct call {
    enum origin origin;
    bool is_collective;
    MPI_Offset offset;
    struct access access;
};

/* A bad count or type is passed to the placeholder, so that the MPI reports it in its own words. Returns an
 * error code that has been raised. */
static int check(const struct cached_handle *cached, const struct call *call)
{
    const struct access *access = &call->access;

    if (access->count < 0 || !datatype_is_given(access->type)) {
        const int error_code = NATIVE(read_at)(cached->handle, 0, access->buffer, access->count < 0 ? -1 : 0,
                                               access->type, &(MPI_Status){0});
        /* From 4.3 on, MPICH returns no error code after it has called a program's own handler. */
        return error_code ? error_code : access->count < 0 ? MPI_ERR_COUNT : MPI_ERR_TYPE;
    }
    if (call->offset < 0)
        return native_raise(cached->handle, MPI_ERR_ARG);
    if (access->count > 0 && cached->file.mode & (access->writing ? MPI_MODE_RDONLY : MPI_MODE_WRONLY))
        return native_raise(cached->handle, access->writing ? MPI_ERR_READ_ONLY : MPI_ERR_ACCESS);
    return MPI_SUCCESS;
}

/* Collective. The last rank learns the total, and moves the shared pointer for all. */
static int take_turns(struct open_file *file, int64_t bytes, int64_t *position)
{
    const struct team *team = &file->team;
    int64_t through = 0;
    int64_t result[2] = {0};

    PMPI_Scan(&bytes, &through, 1, MPI_INT64_T, MPI_SUM, team->comm);
    if (team->rank == team->size - 1)
        result[0] = file_pointer_add(file, through, &result[1]);
    PMPI_Bcast(result, 2, MPI_INT64_T, team->size - 1, team->comm);
    *position = result[1] + through - bytes;
    return (int)result[0];
}

static int claim_shared_bytes(struct open_file *file, struct call *call)
{
    MPI_Count size = 0;
    int64_t bytes = 0;
    int64_t position = 0;

    if (call->access.is_external32)
        size = (MPI_Count)datatype_external_size(call->access.type);
    else
        PMPI_Type_size_x(call->access.type, &size);
    /* The transfer will refuse a size that overflows, so the shared pointer is not moved for it. */
    if (__builtin_mul_overflow(size, call->access.count, &bytes))
        bytes = 0;
    const int error_code = call->is_collective && file->team.size > 1
                               ? take_turns(file, bytes, &position)
                               : file_pointer_add(file, bytes, &position);
    call->access.position = (uint64_t)position;
    return error_code;
}

/* Completes the access. After an error, which it has raised, the rank takes part with no data. */
static inline int prepare(struct cached_handle *cached, struct call *call)
{
    struct access *access = &call->access;
    int error_code = check(cached, call);

    if (error_code != MPI_SUCCESS)
        *access = (struct access){.writing = access->writing, .type = MPI_BYTE};
    access->is_external32 = cached->is_external32;
    access->at_pointer = call->origin == ORIGIN_POINTER;
    access->position = view_position(&cached->file.view, call->offset);
    if (call->origin == ORIGIN_SHARED) {
        const int pointer_code = claim_shared_bytes(&cached->file, call);
        error_code = error_code ? error_code : native_raise(cached->handle, pointer_code);
    }
    if (error_code != MPI_SUCCESS)
        access->count = 0;
    return error_code;
}

static bool meets(const struct cached_handle *cached, const struct call *call)
{
    return call->is_collective &&
           ranks_meet(&cached->file, call->access.writing ? cached->writes_alone : cached->reads_alone);
}

static int complete(struct cached_handle *cached, struct call *call, bool meet, MPI_Status *status)
{
    const int refusal = prepare(cached, call);
    const int error_code = transfer_blocking(&cached->file, &call->access, meet, status);

    return refusal ? refusal : native_raise(cached->handle, error_code);
}

static int blocking(struct cached_handle *cached, struct call *call, MPI_Status *status)
{
    return complete(cached, call, meets(cached, call), status);
}

static int nonblocking(struct cached_handle *cached, struct call *call, MPI_Request *request)
{
    if (!request)
        return native_raise(cached->handle, MPI_ERR_REQUEST);

    const int refusal = prepare(cached, call);
    const int error_code = transfer_nonblocking(&cached->file, &call->access, meets(cached, call), request);

    return refusal ? refusal : native_raise(cached->handle, error_code);
}

/* ROMIO has the ranks meet in the first half of a split call, and Open MPI in the second. */
static int begin(struct cached_handle *cached, struct call *call)
{
    if (cached->is_split)
        return native_raise(cached->handle, MPI_ERR_IO);

    const bool meet = meets(cached, call);
    cached->meets_at_end = INTERFACE_IS_OPEN_MPI && meet;

    const int error_code = complete(cached, call, meet && !cached->meets_at_end, &cached->split_status);
    cached->is_split = error_code == MPI_SUCCESS;
    return error_code;
}

static int end(struct cached_handle *cached, MPI_Status *status)
{
    if (cached->meets_at_end)
        PMPI_Barrier(cached->file.team.comm);
    cached->meets_at_end = false;
    if (!cached->is_split)
        return native_raise(cached->handle, MPI_ERR_IO);
    cached->is_split = false;
    if (status != MPI_STATUS_IGNORE) /* NOLINT(performance-no-int-to-ptr) */
        *status = cached->split_status;
    return MPI_SUCCESS;
}

/* The calls differ in where they start, whether they read or write, and how they complete. These macros give
 * the parameters and the arguments of each choice. */
#define OFFSET_PARAMETER MPI_Offset offset,
#define OFFSET_ARGUMENT offset,
#define OFFSET_VALUE offset
#define POINTER_PARAMETER
#define POINTER_ARGUMENT
#define POINTER_VALUE 0
#define SHARED_PARAMETER
#define SHARED_ARGUMENT
#define SHARED_VALUE 0

#define READ_BUFFER void *buffer
#define READ_IS_WRITE false
#define WRITE_BUFFER const void *buffer
#define WRITE_IS_WRITE true

#define blocking_PARAMETER , MPI_Status *result
#define blocking_ARGUMENT , result
#define nonblocking_PARAMETER , MPI_Request *result
#define nonblocking_ARGUMENT , result
#define begin_PARAMETER
#define begin_ARGUMENT

#define RUN(way, origin, together, form)                                                                     \
    form(                                                                                                    \
        cached, &(struct call) {                                                                             \
            ORIGIN_##origin, together, origin##_VALUE,                                                       \
            {                                                                                                \
                .writing = way##_IS_WRITE, .buffer = (void *)buffer, .count = count, .type = type            \
            }                                                                                                \
        } form##_ARGUMENT)

/* Defines a call and its form for large counts. A program may find that form here even if its MPI lacks
 * it. */
#define DATA_CALL(name, way, origin, together, form)                                                         \
    SERVE(name, MPI_File handle, origin##_PARAMETER way##_BUFFER, int count,                                 \
          MPI_Datatype type form##_PARAMETER)                                                                \
    {                                                                                                        \
        struct cached_handle *cached = handle_find(handle);                                                  \
        if (cached)                                                                                          \
            return RUN(way, origin, together, form);                                                         \
        return NATIVE(name)(handle, origin##_ARGUMENT buffer, count, type form##_ARGUMENT);                  \
    }                                                                                                        \
    SERVE(name##_c, MPI_File handle, origin##_PARAMETER way##_BUFFER, MPI_Count count,                       \
          MPI_Datatype type form##_PARAMETER)                                                                \
    {                                                                                                        \
        struct cached_handle *cached = handle_find(handle);                                                  \
        if (cached)                                                                                          \
            return RUN(way, origin, together, form);                                                         \
        if (count >= 0 && count <= INT_MAX)                                                                  \
            return NATIVE(name)(handle, origin##_ARGUMENT buffer, (int)count, type form##_ARGUMENT);         \
        __auto_type large = NATIVE(name##_c);                                                                \
        return large ? large(handle, origin##_ARGUMENT buffer, count, type form##_ARGUMENT)                  \
                     : native_raise(handle, MPI_ERR_COUNT);                                                  \
    }

#define SPLIT_CALL(name, way, origin)                                                                        \
    DATA_CALL(name##_begin, way, origin, true, begin)                                                        \
    SERVE(name##_end, MPI_File handle, way##_BUFFER, MPI_Status *status)                                     \
    {                                                                                                        \
        struct cached_handle *cached = handle_find(handle);                                                  \
        return cached ? end(cached, status) : NATIVE(name##_end)(handle, buffer, status);                    \
    }

#define DATA_CALLS(verb, way)                                                                                \
    DATA_CALL(verb, way, POINTER, false, blocking)                                                           \
    DATA_CALL(verb##_at, way, OFFSET, false, blocking)                                                       \
    DATA_CALL(verb##_shared, way, SHARED, false, blocking)                                                   \
    DATA_CALL(verb##_all, way, POINTER, true, blocking)                                                      \
    DATA_CALL(verb##_at_all, way, OFFSET, true, blocking)                                                    \
    DATA_CALL(verb##_ordered, way, SHARED, true, blocking)                                                   \
    DATA_CALL(i##verb, way, POINTER, false, nonblocking)                                                     \
    DATA_CALL(i##verb##_at, way, OFFSET, false, nonblocking)                                                 \
    DATA_CALL(i##verb##_shared, way, SHARED, false, nonblocking)                                             \
    DATA_CALL(i##verb##_all, way, POINTER, true, nonblocking)                                                \
    DATA_CALL(i##verb##_at_all, way, OFFSET, true, nonblocking)                                              \
    SPLIT_CALL(verb##_all, way, POINTER)                                                                     \
    SPLIT_CALL(verb##_at_all, way, OFFSET)                                                                   \
    SPLIT_CALL(verb##_ordered, way, SHARED)

DATA_CALLS(read, READ)
DATA_CALLS(write, WRITE)
