#include "romio-adio/datatype.h"

#include <stdlib.h>

/* The arguments that a type was made from. */
struct recipe {
    int combiner;
    bool large; /* Made by a constructor whose name ends in _c. */
    MPI_Count number_count;
    MPI_Count type_count;
    int64_t *numbers; /* The integers, the addresses, then the large counts. */
    MPI_Datatype *types;
};

static struct pattern decode(MPI_Datatype type);

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

void datatype_release(MPI_Datatype *type)
{
    MPI_Count unused[4];
    int combiner = MPI_COMBINER_NAMED;

    if (!datatype_is_basic(*type))
        PMPI_Type_get_envelope_c(*type, &unused[0], &unused[1], &unused[2], &unused[3], &combiner);
    if (!is_predefined(combiner))
        PMPI_Type_free(type);
}

static bool recipe_read(MPI_Datatype type, struct recipe *recipe)
{
    MPI_Count integers = 0;
    MPI_Count addresses = 0;
    MPI_Count counts = 0;
    MPI_Count types = 0;

    *recipe = (struct recipe){0};
    PMPI_Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &recipe->combiner);
    if (is_predefined(recipe->combiner))
        return true;

    _Static_assert(sizeof(MPI_Aint) == sizeof(int64_t) && sizeof(MPI_Count) == sizeof(int64_t), "64 bits");
    recipe->large = counts > 0;
    recipe->number_count = integers + addresses + counts;
    recipe->numbers = calloc((size_t)recipe->number_count + 1, sizeof *recipe->numbers);
    recipe->types = calloc((size_t)types + 1, sizeof *recipe->types);
    int *narrow = calloc((size_t)integers + 1, sizeof *narrow);
    bool complete = recipe->numbers && recipe->types && narrow;
    if (complete) {
        int64_t *wide = recipe->numbers + integers;
        PMPI_Type_get_contents_c(type, integers, addresses, counts, types, narrow, (MPI_Aint *)wide,
                                 (MPI_Count *)(wide + addresses), recipe->types);
        recipe->type_count = types;
        for (MPI_Count i = 0; i < integers; i++)
            recipe->numbers[i] = narrow[i];
    }
    free(narrow);
    return complete;
}

static void recipe_clear(struct recipe *recipe)
{
    for (MPI_Count i = 0; i < recipe->type_count; i++)
        datatype_release(&recipe->types[i]);
    free(recipe->types);
    free(recipe->numbers);
}

static void add_predefined(struct pattern *pattern, MPI_Datatype type)
{
    MPI_Count size = 0;

    /* The only predefined type with a gap between its members. */
    if (type == MPI_SHORT_INT) {
        pattern_add_block(pattern, 0, sizeof(short));
        pattern_add_block(pattern, _Alignof(int), sizeof(int));
        return;
    }
    PMPI_Type_size_x(type, &size);
    pattern_add_block(pattern, 0, (uint64_t)size);
}

/* `count` blocks, `stride` apart, of `length` copies of `part`, `step` apart. */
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

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the type is nested. */
static void add_struct(struct pattern *pattern, const struct recipe *recipe)
{
    int64_t count = recipe->numbers[0];
    const int64_t *lengths = recipe->numbers + 1;
    const int64_t *offsets = lengths + count;
    struct pattern part = {0};

    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || recipe->types[i] != recipe->types[i - 1]) {
            pattern_clear(&part);
            part = decode(recipe->types[i]);
        }
        pattern_repeat(pattern, &part, offsets[i], (uint64_t)lengths[i], part.extent);
    }
    pattern_clear(&part);
}

/* Of one dimension's `size` indices, a block of `length` at `first` and again every `period`. */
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

/* Replaces `part`, the pattern of the one type in the recipe, with what the recipe makes of it. */
static void apply_recipe(struct pattern *part, const struct recipe *recipe)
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
    case MPI_COMBINER_HVECTOR_INTEGER:
        add_blocks(&pattern, part, 0, numbers[0], numbers[2], numbers[1], part->extent);
        break;
    default:
        add_indexed(&pattern, part, recipe);
    }
    pattern_clear(part);
    *part = pattern;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static struct pattern decode(MPI_Datatype type)
{
    struct pattern pattern = {0};
    struct recipe recipe;
    MPI_Count lower = 0;
    MPI_Count extent = 0;

    if (!recipe_read(type, &recipe)) {
        pattern.incomplete = true;
    } else if (!recipe.numbers) {
        add_predefined(&pattern, type);
    } else if (recipe.combiner == MPI_COMBINER_STRUCT || recipe.combiner == MPI_COMBINER_STRUCT_INTEGER) {
        add_struct(&pattern, &recipe);
    } else {
        pattern = decode(recipe.types[0]);
        apply_recipe(&pattern, &recipe);
    }
    recipe_clear(&recipe);
    PMPI_Type_get_extent_x(type, &lower, &extent);
    pattern.extent = extent;
    return pattern;
}

static int forget_pattern(MPI_Datatype type, int key, void *pattern, void *unused)
{
    (void)type, (void)key, (void)unused;
    pattern_clear(pattern);
    free(pattern);
    return MPI_SUCCESS;
}

static const struct pattern *basic_pattern(uint64_t size)
{
    static struct {
        struct pattern pattern;
        struct run run;
    } by_size[256];
    struct pattern *pattern = &by_size[size].pattern;

    if (!pattern->runs) {
        *pattern = (struct pattern){.runs = &by_size[size].run, .capacity = 1, .extent = (int64_t)size};
        pattern_add_block(pattern, 0, size);
    }
    return pattern;
}

const struct pattern *datatype_pattern(MPI_Datatype type)
{
    static int key = MPI_KEYVAL_INVALID;
    struct pattern *pattern = NULL;
    int found = 0;

    if (datatype_is_basic(type))
        return basic_pattern(datatype_basic_size(type));
    if (key == MPI_KEYVAL_INVALID)
        PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget_pattern, &key, NULL);
    PMPI_Type_get_attr(type, key, &pattern, &found);
    if (found)
        return pattern;

    pattern = malloc(sizeof *pattern);
    if (!pattern)
        return NULL;
    *pattern = decode(type);
    if (pattern->incomplete) {
        forget_pattern(type, key, pattern, NULL);
        return NULL;
    }
    PMPI_Type_set_attr(type, key, pattern);
    return pattern;
}
