/* A layout as Lustre has it, and whether a site's default should give way to a stripe plan. Pure. */
#pragma once

#include "flush/striping/stripe_plan.h"

#include <stddef.h>

#define POOL_NAME_MAX 16 /* This includes the terminating zero. */
#define MOST_COMPONENTS 16

struct component {
    struct range extent;
    struct stripe_plan stripes; /* A count of 0 stands for all OSTs. */
    bool is_on_mdt;
    char pool[POOL_NAME_MAX];
};

/* A layout has at least one component, and a plain one has exactly one. */
struct site_layout {
    struct component components[MOST_COMPONENTS];
    size_t count;
    bool extends_itself;
    bool is_mirrored;
};

/* The component that holds most of a file's bytes; with `on_osts`, of those that lie on OSTs if there are
 * any. */
const struct component *main_component(const struct site_layout *layout, uint64_t file_size, bool on_osts);

/* Why a file of that size keeps this default; or NULL if a plan is better. */
const char *reason_to_keep(const struct site_layout *layout, uint64_t file_size);
