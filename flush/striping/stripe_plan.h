/* Adaptive striping: the stripe size and count for a file, from Eq. 2 to 6 of the UniviStor paper. Pure. */
#pragma once

#include "common/range.h"
#include "common/settings.h"
#include "common/stripe_hints.h"

/* Lustre's limits. */
#define STRIPE_ALIGNMENT (64 * KIB)
#define STRIPE_SIZE_LIMIT (4 * GIB - STRIPE_ALIGNMENT)
#define STRIPE_COUNT_LIMIT 2000

/* A smaller stripe would not fill one of Lustre's RPCs. A file up to this size gets one stripe. */
#define STRIPE_SIZE_FLOOR MIB

struct stripe_request {
    uint64_t file_size;
    uint32_t servers;
    uint32_t osts;      /* The number of OSTs that can take a new object. */
    uint64_t alpha;     /* OSTs that one server needs to reach its full speed. */
    uint64_t max_size;  /* Rounded down to Lustre's alignment. */
    uint64_t max_count; /* With `osts`, the paper's C_max_units. */
    struct stripe_hints hints;
};

struct stripe_plan {
    uint64_t size;
    uint32_t count;
};

/* Fills in every field but `osts`. `hints` may be NULL. */
struct stripe_request stripe_request_from(const struct settings *settings, uint64_t file_size,
                                          uint32_t servers, const struct stripe_hints *hints);

/* The plan is always legal on Lustre. Hints win over the equations and over `max_size` and `max_count`.
 * -EINVAL, explained, if no plan can meet the request. */
int stripe_plan(const struct stripe_request *request, struct stripe_plan *plan);
