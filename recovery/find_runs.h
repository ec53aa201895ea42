/* Finds the runs that may need recovery: on this node, and on the boards. */
#pragma once

#include "common/settings.h"

#include <stddef.h>

struct found_run {
    uint64_t run;
    bool is_here; /* It has had servers on this node. */
};

/* All of this user's runs, dead or alive, that have logs on this node or a board. The caller frees the list,
 * which may be incomplete after an error. Removes what dead servers left that holds no data. */
int recovery_find_runs(const struct settings *settings, struct found_run **runs, size_t *count);
