#include "mpiio/datatype.h"

#include "mpiio/recipe.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define PREDEFINED_BITS 8

/* Only MPI 4 has these, and there the older calls refuse a type that was made with large counts. */
/* NOLINTBEGIN(readability-redundant-declaration, readability-named-parameter) */
__attribute__((weak)) int PMPI_Type_get_envelope_c(MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *,
                                                   MPI_Count *, int *);
__attribute__((weak)) int PMPI_Type_get_contents_c(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count,
                                                   int[], MPI_Aint[], MPI_Count[], MPI_Datatype[]);
/* NOLINTEND(readability-redundant-declaration, readability-named-parameter) */

/* How many arguments of each kind a type was made from. */
struct envelope {
    MPI_Count integers;
    MPI_Count addresses;
    MPI_Count counts;
    MPI_Count types;
    int combiner;
};

/* A predefined type is never freed, so its pattern is found by its handle, without a call or a lock. */
struct predefined {
    MPI_Datatype type;
    struct pattern pattern;
    struct predefined *next;
};

static struct {
    pthread_mutex_t lock; /* It is held while a pattern is added. */
    struct predefined *_Atomic predefined[1 << PREDEFINED_BITS];
    _Atomic int key; /* The key of the attribute that holds a derived type's pattern. */
} known = {.lock = PTHREAD_MUTEX_INITIALIZER, .key = MPI_KEYVAL_INVALID};

static struct pattern decode(MPI_Datatype type);

/* MPICH's Fortran bindings once made types with the _INTEGER combiners. Other MPIs have dropped those
 * names. */
static int without_integer_form(int combiner)
{
#if INTERFACE_IS_MPICH
    if (combiner == MPI_COMBINER_HVECTOR_INTEGER)
        return MPI_COMBINER_HVECTOR;
    if (combiner == MPI_COMBINER_STRUCT_INTEGER)
        return MPI_COMBINER_STRUCT;
#endif
    return combiner;
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

static struct predefined *_Atomic *chain_of(MPI_Datatype type)
{
    return &known.predefined[(uint64_t)(uintptr_t)type * 0x9e3779b97f4a7c15 >> (64 - PREDEFINED_BITS)];
}

static const struct pattern *find_predefined(MPI_Datatype type)
{
    const struct predefined *entry = *chain_of(type);

    while (entry && entry->type != type)
        entry = entry->next;
    return entry ? &entry->pattern : NULL;
}

static struct envelope envelope_of(MPI_Datatype type)
{
    struct envelope envelope = {.combiner = MPI_COMBINER_NAMED};
    int counts[3] = {0};

    if (find_predefined(type))
        return envelope;
    if (PMPI_Type_get_envelope_c) {
        PMPI_Type_get_envelope_c(type, &envelope.integers, &envelope.addresses, &envelope.counts,
                                 &envelope.types, &envelope.combiner);
        return envelope;
    }
    PMPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &envelope.combiner);
    return (struct envelope){counts[0], counts[1], 0, counts[2], envelope.combiner};
}

/* This avoids MPI_Type_dup, which would run the program's attribute callbacks. */
MPI_Datatype datatype_copy(MPI_Datatype type)
{
    MPI_Datatype copy = type;

    if (!is_predefined(envelope_of(type).combiner)) {
        PMPI_Type_contiguous(1, type, &copy);
        PMPI_Type_commit(&copy);
    }
    return copy;
}

void datatype_release(MPI_Datatype *type)
{
    if (!is_predefined(envelope_of(*type).combiner))
        PMPI_Type_free(type);
}

static bool recipe_read(MPI_Datatype type, struct recipe *recipe)
{
    const struct envelope has = envelope_of(type);

    *recipe = (struct recipe){.combiner = without_integer_form(has.combiner)};
    if (is_predefined(has.combiner))
        return true;

    _Static_assert(sizeof(MPI_Aint) == sizeof(int64_t) && sizeof(MPI_Count) == sizeof(int64_t), "64 bits");
    recipe->large = has.counts > 0;
    recipe->numbers =
        calloc((size_t)(has.integers + has.addresses + has.counts) + 1, sizeof *recipe->numbers);
    recipe->types = calloc((size_t)has.types + 1, sizeof(MPI_Datatype));
    int *narrow = calloc((size_t)has.integers + 1, sizeof *narrow);
    bool complete = recipe->numbers && recipe->types && narrow;
    if (complete) {
        int64_t *wide = recipe->numbers + has.integers;
        if (PMPI_Type_get_contents_c)
            PMPI_Type_get_contents_c(type, has.integers, has.addresses, has.counts, has.types, narrow,
                                     (MPI_Aint *)wide, (MPI_Count *)(wide + has.addresses), recipe->types);
        else
            PMPI_Type_get_contents(type, (int)has.integers, (int)has.addresses, (int)has.types, narrow,
                                   (MPI_Aint *)wide, recipe->types);
        recipe->type_count = has.types;
        for (MPI_Count i = 0; i < has.integers; i++)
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
    } else if (recipe.combiner == MPI_COMBINER_STRUCT) {
        add_struct(&pattern, &recipe);
    } else {
        pattern = decode(recipe.types[0]);
        recipe_apply(&pattern, &recipe);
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

static const struct pattern *find_pattern(MPI_Datatype type)
{
    const struct pattern *pattern = find_predefined(type);
    int found = 0;

    if (pattern || known.key == MPI_KEYVAL_INVALID)
        return pattern;
    PMPI_Type_get_attr(type, known.key, &pattern, &found);
    return found ? pattern : NULL;
}

static const struct pattern *keep_predefined(MPI_Datatype type, struct pattern pattern)
{
    struct predefined *entry = malloc(sizeof *entry);

    if (!entry)
        return NULL;
    *entry = (struct predefined){type, pattern, *chain_of(type)};
    *chain_of(type) = entry;
    return &entry->pattern;
}

static const struct pattern *keep_in_attribute(MPI_Datatype type, struct pattern pattern)
{
    struct pattern *kept = malloc(sizeof *kept);
    int key = known.key;

    if (!kept)
        return NULL;
    if (key == MPI_KEYVAL_INVALID)
        PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget_pattern, &key, NULL);
    known.key = key;
    *kept = pattern;
    PMPI_Type_set_attr(type, key, kept);
    return kept;
}

static const struct pattern *make_pattern(MPI_Datatype type)
{
    struct pattern pattern = decode(type);
    const struct pattern *kept = NULL;

    if (!pattern.incomplete)
        kept = is_predefined(envelope_of(type).combiner) ? keep_predefined(type, pattern)
                                                         : keep_in_attribute(type, pattern);
    if (!kept)
        pattern_clear(&pattern);
    return kept;
}

const struct pattern *datatype_pattern(MPI_Datatype type)
{
    const struct pattern *pattern = find_pattern(type);

    if (pattern)
        return pattern;
    pthread_mutex_lock(&known.lock);
    pattern = find_pattern(type);
    if (!pattern)
        pattern = make_pattern(type);
    pthread_mutex_unlock(&known.lock);
    return pattern;
}

static uint64_t size_of(MPI_Datatype type)
{
    MPI_Count size = 0;

    PMPI_Type_size_x(type, &size);
    return (uint64_t)size;
}

/* Open MPI's MPI_Pack_external_size gives the native size. NOLINTNEXTLINE(misc-no-recursion) */
static uint64_t packed_size(MPI_Datatype type)
{
    const long double zeros[4] = {0};
    char packed[sizeof zeros];
    struct recipe recipe;
    MPI_Aint size = 0;

    if (recipe_read(type, &recipe) && !recipe.numbers)
        PMPI_Pack_external("external32", zeros, 1, type, packed, sizeof packed, &size);
    for (MPI_Count i = 0; recipe.numbers && i < recipe.type_count; i++) {
        const uint64_t part = size_of(recipe.types[i]);
        const uint64_t count = recipe.combiner == MPI_COMBINER_STRUCT ? (uint64_t)recipe.numbers[1 + i]
                               : part > 0                             ? size_of(type) / part
                                                                      : 0;
        size += (MPI_Aint)(count * packed_size(recipe.types[i]));
    }
    recipe_clear(&recipe);
    return (uint64_t)size;
}

uint64_t datatype_external_size(MPI_Datatype type)
{
    const uint64_t packed = INTERFACE_IS_OPEN_MPI ? packed_size(type) : 0;

    return packed ? packed : size_of(type);
}
