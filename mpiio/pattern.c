#include "mpiio/pattern.h"
#include "common/range.h"

#include <stdlib.h>
#include <string.h>

/* The length or count of a run that goes on through all items. */
#define ENDLESS ((uint64_t)INT64_MAX)

const struct pattern byte_pattern = {
    .runs = &(struct run){.length = 1, .count = 1}, .count = 1, .size = 1, .blocks = 1, .extent = 1};

static int64_t block_start(const struct run *run, uint64_t block)
{
    return run->offset + (int64_t)block * run->stride;
}

static bool merge_into_last(struct pattern *pattern, const struct run *run)
{
    struct run *last = &pattern->runs[pattern->count - 1];

    if (last->count == 1 && run->count == 1 && last->offset + (int64_t)last->length == run->offset) {
        last->length += run->length;
        return true;
    }
    int64_t stride = last->count > 1 ? last->stride : run->offset - last->offset;
    if (last->length != run->length || run->offset != last->offset + (int64_t)last->count * stride ||
        (run->count > 1 && run->stride != stride))
        return false;
    last->stride = stride;
    last->count += run->count;
    pattern->blocks += run->count;
    return true;
}

static void add_run(struct pattern *pattern, struct run run)
{
    if (run.length == 0 || run.count == 0)
        return;
    if (run.stride == (int64_t)run.length) {
        run.length *= run.count;
        run.count = 1;
    }
    run.before = pattern->size;
    pattern->size += run.length * run.count;
    if (pattern->count > 0 && merge_into_last(pattern, &run))
        return;
    if (pattern->count == pattern->capacity) {
        size_t capacity = pattern->capacity ? 2 * pattern->capacity : 1;
        struct run *runs = realloc(pattern->runs, capacity * sizeof *runs);
        if (!runs) {
            pattern->incomplete = true;
            return;
        }
        pattern->runs = runs;
        pattern->capacity = capacity;
    }
    pattern->runs[pattern->count++] = run;
    pattern->blocks += run.count;
}

void pattern_add_block(struct pattern *pattern, int64_t offset, uint64_t length)
{
    add_run(pattern, (struct run){.offset = offset, .length = length, .count = 1});
}

/* Whether copies of `pattern`, `stride` apart, make a single run. */
static bool repeats_evenly(const struct pattern *pattern, int64_t stride)
{
    const struct run *run = pattern->runs;

    return pattern->count == 1 && (run->count == 1 || (int64_t)run->count * run->stride == stride);
}

void pattern_repeat(struct pattern *pattern, const struct pattern *part, int64_t offset, uint64_t count,
                    int64_t stride)
{
    pattern->incomplete |= part->incomplete;
    if (part->count == 0)
        return;
    if (repeats_evenly(part, stride)) {
        struct run run = part->runs[0];
        run.offset += offset;
        run.stride = run.count == 1 ? stride : run.stride;
        run.count *= count;
        add_run(pattern, run);
        return;
    }
    for (uint64_t copy = 0; copy < count && !pattern->incomplete; copy++) {
        for (size_t i = 0; i < part->count; i++) {
            struct run run = part->runs[i];
            run.offset += offset + (int64_t)copy * stride;
            add_run(pattern, run);
        }
    }
}

void pattern_clear(struct pattern *pattern)
{
    free(pattern->runs);
    *pattern = (struct pattern){0};
}

static enum pattern_order step_order(int64_t step, uint64_t length)
{
    if (step < 0)
        return ORDER_DESCENDING;
    return (uint64_t)step < length ? ORDER_OVERLAPPING : ORDER_ASCENDING;
}

static enum pattern_order worse(enum pattern_order a, enum pattern_order b)
{
    return a > b ? a : b;
}

enum pattern_order pattern_order(const struct pattern *pattern)
{
    enum pattern_order order = ORDER_ASCENDING;

    for (size_t i = 0; i < pattern->count; i++) {
        const struct run *run = &pattern->runs[i];
        int64_t last = block_start(run, run->count - 1);
        if (run->offset < 0 || last < 0)
            return ORDER_NEGATIVE;
        if (run->count > 1)
            order = worse(order, step_order(run->stride, run->length));
        if (i + 1 < pattern->count)
            order = worse(order, step_order(run[1].offset - last, run->length));
    }
    return order;
}

static size_t find_run(const struct pattern *pattern, uint64_t within_item, size_t guess)
{
    size_t low = 0;
    size_t high = pattern->count;

    if (pattern->runs[guess].before <= within_item) {
        low = guess;
        if (guess + 2 < high && within_item < pattern->runs[guess + 2].before)
            high = guess + 2;
    }
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (pattern->runs[middle].before <= within_item)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* The longest regular run that starts at the cursor. */
static struct run peek(struct cursor *cursor)
{
    const struct pattern *pattern = cursor->pattern;

    if (pattern->blocks == 1 && pattern->extent == (int64_t)pattern->size) {
        int64_t offset = cursor->base + pattern->runs[0].offset + (int64_t)cursor->position;
        return (struct run){.offset = offset, .length = ENDLESS, .count = 1};
    }
    uint64_t item = cursor->position / pattern->size;
    uint64_t within_item = cursor->position % pattern->size;
    cursor->run = find_run(pattern, within_item, cursor->run);

    struct run run = pattern->runs[cursor->run];
    uint64_t block = (within_item - run.before) / run.length;
    uint64_t within_block = (within_item - run.before) % run.length;
    run.offset = cursor->base + (int64_t)item * pattern->extent + block_start(&run, block);
    if (within_block > 0) {
        run.offset += (int64_t)within_block;
        run.length -= within_block;
        run.count = 1;
    } else if (repeats_evenly(pattern, pattern->extent)) {
        run.stride = run.count == 1 ? pattern->extent : run.stride;
        run.count = ENDLESS;
    } else {
        run.count -= block;
    }
    return run;
}

int64_t pattern_offset(const struct pattern *pattern, uint64_t position)
{
    struct cursor cursor = {.pattern = pattern, .position = position};

    return peek(&cursor).offset;
}

uint64_t pattern_position(const struct pattern *pattern, int64_t offset)
{
    uint64_t items = 1;

    if (offset > 0 && pattern->extent > 0)
        items += (uint64_t)(offset / pattern->extent);

    uint64_t low = 0;
    uint64_t high = items * pattern->size;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (pattern_offset(pattern, middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* If the run's first block is longer than `length`, replaces the run with as many adjacent blocks of that
 * length as fit in it. */
static void cut_run(struct run *run, uint64_t length)
{
    if (run->length == length)
        return;
    run->count = run->length / length;
    run->stride = (int64_t)length;
}

static char *address(int64_t offset)
{
    return (char *)(intptr_t)offset; /* NOLINT(performance-no-int-to-ptr): MPI_BOTTOM makes them integers. */
}

size_t pattern_pair(struct cursor *file, struct cursor *memory, uint64_t *bytes, struct piece *pieces,
                    size_t capacity)
{
    size_t used = 0;

    while (*bytes > 0 && used < capacity) {
        struct run in_file = peek(file);
        struct run in_memory = peek(memory);
        uint64_t length = min_u64(*bytes, min_u64(in_file.length, in_memory.length));
        cut_run(&in_file, length);
        cut_run(&in_memory, length);

        uint64_t count = min_u64(*bytes / length, min_u64(in_file.count, in_memory.count));
        /* A view for reading may overlap itself, which one piece cannot express. */
        if (in_file.stride < (int64_t)length)
            count = 1;
        pieces[used++] = (struct piece){.offset = (uint64_t)in_file.offset,
                                        .length = length,
                                        .memory = address(in_memory.offset),
                                        .count = count,
                                        .stride = (uint64_t)in_file.stride,
                                        .memory_stride = in_memory.stride};
        file->position += length * count;
        memory->position += length * count;
        *bytes -= length * count;
    }
    return used;
}

struct run pattern_take(struct cursor *cursor, uint64_t bytes)
{
    struct run run = peek(cursor);

    run.length = min_u64(run.length, bytes);
    run.count = min_u64(run.count, bytes / run.length);
    cursor->position += run.length * run.count;
    return run;
}

void pattern_gather(struct cursor *memory, char *packed, uint64_t bytes)
{
    while (bytes > 0) {
        struct run run = pattern_take(memory, bytes);
        for (uint64_t i = 0; i < run.count; i++, packed += run.length)
            memcpy(packed, address(block_start(&run, i)), run.length);
        bytes -= run.length * run.count;
    }
}

void pattern_scatter(struct cursor *memory, const char *packed, uint64_t bytes)
{
    while (bytes > 0) {
        struct run run = pattern_take(memory, bytes);
        for (uint64_t i = 0; i < run.count; i++, packed += run.length)
            memcpy(address(block_start(&run, i)), packed, run.length);
        bytes -= run.length * run.count;
    }
}
