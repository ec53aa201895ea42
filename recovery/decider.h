/* What the deciding node does to a file before the holders write, and after. It stands in for the file's
 * primary, and keeps the same rules: see flush/target.h. Either call can be killed and made again. Both leave
 * their result in the file's decision. */
#pragma once

#include "recovery/locate.h"
#include "recovery/plan.h"

struct decider {
    struct part *part; /* On this node. */
    const struct part *parts;
    size_t count;
    const char *state_dir;
    uint64_t board_format;
    struct search_memory memory;
};

/* Makes a decision, unless there is one whose target is still there. */
void decider_decide(struct decider *decider, struct planned_file *file);

/* Once every holder has written: completes the target, and takes the mark off if nothing is lacking. */
void decider_finish(struct decider *decider, struct planned_file *file);
