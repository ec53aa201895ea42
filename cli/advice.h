/* What a user could change to make a run faster or safer. Pure. */
#pragma once

#include "cli/timeline.h"

/* Returns a list of texts, which may be empty. The timeline has a sample. `end_seconds` is how long the run
 * went on after its program. */
json_t *advice_for(const struct settings *settings, const struct timeline *timeline, double end_seconds);
