/* random_lone PATH SEED STEPS: ranks open, read and change one small file, each by itself, ordered by
 * barriers alone. A rank keeps its file open to read across others' changes, also after it is deleted, and
 * holds every read against a byte array. */
#include "tests/programs/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_BYTES = 8 * KIB, MOST_STEPS = 2000 };

/* One file that the path has named. */
struct model {
    int size;
    char bytes[MOST_BYTES];
};

struct state {
    const char *path;
    struct model *named;
    MPI_File reading;
    const struct model *read;
};

static void write_some(const struct state *state, uint64_t dice, int offset, int length, bool acts)
{
    struct model *model = state->named;

    pattern_fill(model->bytes + offset, dice % 1000 + 1, (uint64_t)offset, (size_t)length);
    model->size = offset + length > model->size ? offset + length : model->size;
    if (!acts)
        return;
    MPI_File file = open_file(MPI_COMM_SELF, state->path, MPI_MODE_CREATE | MPI_MODE_WRONLY);
    write_pattern(file, dice % 1000 + 1, offset, length);
    MPI_OK(MPI_File_close(&file));
}

static void read_all(struct state *state)
{
    char bytes[MOST_BYTES];

    if (state->reading == MPI_FILE_NULL) {
        state->reading = open_file(MPI_COMM_SELF, state->path, MPI_MODE_RDONLY);
        state->read = state->named;
    }
    REQUIRE_EQUAL(size_of(state->reading), state->read->size);
    MPI_OK(MPI_File_read_at(state->reading, 0, bytes, state->read->size, MPI_BYTE, MPI_STATUS_IGNORE));
    require_bytes(bytes, state->read->bytes, (size_t)state->read->size, 0);
}

/* Under the guard, the open waits for the flush. */
static void flush(const struct state *state)
{
    REQUIRE(close(open(state->path, O_RDONLY)) == 0);
}

static void take_step(struct state *state, uint64_t dice)
{
    const bool acts = (int)(dice / 100 % (uint64_t)ranks) == rank;
    const int kind = (int)(dice % 100);
    const int place = (int)(dice / 1000 % (MOST_BYTES / 2));

    if (kind < 35 && acts) {
        read_all(state);
    } else if (kind >= 35 && kind < 55 && acts && state->reading != MPI_FILE_NULL) {
        MPI_OK(MPI_File_close(&state->reading));
    } else if (kind >= 55 && kind < 75 && acts) {
        flush(state);
    } else if (kind >= 75 && kind < 85) {
        write_some(state, dice, kind % 2 ? place : 0, kind % 2 ? 100 : MOST_BYTES, acts);
    } else if (kind >= 85 && kind < 88) {
        REQUIRE(!acts || truncate(state->path, place) == 0);
        memset(state->named->bytes + place, 0, (size_t)(MOST_BYTES - place));
        state->named->size = place;
    } else if (kind >= 88) {
        REQUIRE(!acts || unlink(state->path) == 0);
        state->named++;
        write_some(state, dice, 0, place + 1, acts);
    }
}

int main(int argc, char **argv)
{
    static struct model models[MOST_STEPS + 1];

    start_mpi(MPI_THREAD_SINGLE);
    REQUIRE(argc == 4 && parse_bytes(argv[3]) <= MOST_STEPS);
    struct state state = {argv[1], models, MPI_FILE_NULL, NULL};
    write_some(&state, 0, 0, KIB, rank == 0);
    for (int64_t step = 0; step < parse_bytes(argv[3]); step++) {
        barrier();
        doing("step %jd of seed %s", (intmax_t)step, argv[2]);
        take_step(&state, scramble((uint64_t)(parse_bytes(argv[2]) << 32 ^ step)) >> 8);
    }
    if (state.reading != MPI_FILE_NULL)
        MPI_OK(MPI_File_close(&state.reading));
    return MPI_Finalize();
}
