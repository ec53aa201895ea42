#include "mpiio/recipe.h"

/* Adds `count` blocks, `stride` apart. Each has `length` copies of `part`, `step` apart. */
static void add_blocks(struct pattern *pattern, const struct pattern *part, int64_t offset, int64_t count,
                       int64_t stride, int64_t length, int64_t step)
{
    struct pattern block = {0};

    if (count == 0)
        return;
    pattern_repeat(&block, part, 0, (uint64_t)length, step);
    pattern_repeat(pattern, &block, offset, (uint64_t)count, stride);
    pattern_clear(&block);
}

static void add_indexed(struct pattern *pattern, const struct pattern *part, const struct recipe *recipe)
{
    int combiner = recipe->combiner;
    bool one_length = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool in_items = combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
    int64_t count = recipe->numbers[0];
    const int64_t *lengths = recipe->numbers + 1;
    const int64_t *offsets = lengths + (one_length ? 1 : count);

    for (int64_t i = 0; i < count; i++)
        pattern_repeat(pattern, part, offsets[i] * (in_items ? part->extent : 1),
                       (uint64_t)lengths[one_length ? 0 : i], part->extent);
}

/* Selects from the `size` indices of one dimension: a block of `length` at `first`, and another every
 * `period`. */
struct slice {
    int64_t size;
    int64_t first;
    int64_t length;
    int64_t period;
};

/* Replaces `pattern`, one element of a dimension, with the slice of that dimension. */
static void apply_slice(struct pattern *pattern, struct slice slice)
{
    struct pattern sliced = {.extent = pattern->extent * slice.size};
    int64_t step = pattern->extent;
    int64_t left = slice.size - slice.first;

    if (left > 0 && slice.length > 0) {
        int64_t whole = left < slice.length ? 0 : (left - slice.length) / slice.period + 1;
        int64_t rest = left - whole * slice.period;
        add_blocks(&sliced, pattern, slice.first * step, whole, slice.period * step, slice.length, step);
        if (rest > 0)
            pattern_repeat(&sliced, pattern, (slice.size - rest) * step, (uint64_t)rest, step);
    }
    pattern_clear(pattern);
    *pattern = sliced;
}

static void apply_subarray(struct pattern *pattern, const struct recipe *recipe)
{
    int64_t dimensions = recipe->numbers[0];
    const int64_t *sizes = recipe->numbers + (recipe->large ? 2 : 1);
    const int64_t *lengths = sizes + dimensions;
    const int64_t *starts = lengths + dimensions;
    int64_t order = recipe->large ? recipe->numbers[1] : starts[dimensions];

    for (int64_t i = 0; i < dimensions; i++) {
        int64_t d = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        apply_slice(pattern, (struct slice){sizes[d], starts[d], lengths[d], sizes[d]});
    }
}

static void apply_darray(struct pattern *pattern, const struct recipe *recipe)
{
    int64_t rank = recipe->numbers[1];
    int64_t dimensions = recipe->numbers[2];
    const int64_t *kinds = recipe->numbers + 3 + (recipe->large ? 0 : dimensions);
    const int64_t *lengths = kinds + dimensions;
    const int64_t *grid = lengths + dimensions;
    int64_t order = grid[dimensions];
    const int64_t *sizes = recipe->large ? grid + dimensions + 1 : recipe->numbers + 3;

    for (int64_t i = 0; i < dimensions; i++) {
        int64_t d = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        /* The grid of processes is in row-major order, whatever the array's order is. */
        int64_t place = rank;
        for (int64_t later = d + 1; later < dimensions; later++)
            place /= grid[later];
        place %= grid[d];

        int64_t length = lengths[d];
        if (kinds[d] == MPI_DISTRIBUTE_NONE || length == MPI_DISTRIBUTE_DFLT_DARG)
            length = kinds[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + grid[d] - 1) / grid[d];
        apply_slice(pattern, (struct slice){sizes[d], place * length, length, grid[d] * length});
    }
}

void recipe_apply(struct pattern *part, const struct recipe *recipe)
{
    const int64_t *numbers = recipe->numbers;
    struct pattern pattern = {0};

    switch (recipe->combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return;
    case MPI_COMBINER_SUBARRAY:
        apply_subarray(part, recipe);
        return;
    case MPI_COMBINER_DARRAY:
        apply_darray(part, recipe);
        return;
    case MPI_COMBINER_CONTIGUOUS:
        pattern_repeat(&pattern, part, 0, (uint64_t)numbers[0], part->extent);
        break;
    case MPI_COMBINER_VECTOR:
        add_blocks(&pattern, part, 0, numbers[0], numbers[2] * part->extent, numbers[1], part->extent);
        break;
    case MPI_COMBINER_HVECTOR:
        add_blocks(&pattern, part, 0, numbers[0], numbers[2], numbers[1], part->extent);
        break;
    default:
        add_indexed(&pattern, part, recipe);
    }
    pattern_clear(part);
    *part = pattern;
}
