/* Finishes the files of runs whose servers have died. It needs no MPI, and can be killed and run again.
 * recovery/step.h has the way that the nodes work together. */
#pragma once

#include "common/settings.h"

#include <stdio.h>

struct recovery_terms {
    const struct settings *settings;
    FILE *out;              /* Hears of each file. */
    const char *lost_hosts; /* Patterns of those to give up, or NULL. */

    /* Has each of `hosts`, which has commas between them, call `recovery_step` for the run, and returns when
     * they have or cannot. `is_quick` says that the step writes no file. */
    void (*reach)(const struct settings *settings, const char *hosts, uint64_t run, bool is_quick);
};

/* Recovers the dead runs that had a server on this node, or with `anywhere` all. Says what stands in the way.
 * Returns whether every file arrived whole. */
bool recover_runs(const struct recovery_terms *terms, bool anywhere);

/* For a server that is starting: only what needs no other node, and with no word of what does. */
void recover_without_others(const struct settings *settings);
