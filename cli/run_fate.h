/* Whether the run that a mark names can still take it off. This needs no server. */
#pragma once

#include "common/settings.h"

enum run_fate {
    RUN_LIVES,
    RUN_IS_DEAD,
    RUN_IS_ABSENT,  /* It has ended and been cleared away, or is of another user or another state folder. */
    RUN_IS_UNKNOWN, /* Its roster is there, but its lock proves nothing. */
};

/* Asks the state folder, and for a run that has no roster there, this node's run folder. */
enum run_fate run_fate(const struct settings *settings, uint64_t run);
