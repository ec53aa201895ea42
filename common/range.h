/* Byte ranges. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* No file offset reaches this, so sums of two offsets never wrap. */
#define OFFSET_LIMIT ((uint64_t)INT64_MAX)

/* The bytes from `start` up to, and without, `end`. */
struct range {
    uint64_t start;
    uint64_t end;
};

#define WHOLE_FILE ((struct range){0, OFFSET_LIMIT})

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t round_down(uint64_t value, uint64_t unit)
{
    return value - value % unit;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return round_down(value + unit - 1, unit);
}

static inline bool range_is_empty(struct range range)
{
    return range.start >= range.end;
}

static inline struct range range_intersect(struct range a, struct range b)
{
    return (struct range){max_u64(a.start, b.start), min_u64(a.end, b.end)};
}
