/* Finishes the files of runs whose servers have died. Any step can be killed and run again.
 *
 * Only a node can read its own logs, so a run of several nodes takes turns over its board: every node puts up
 * a summary; every node writes its bytes; one finishes the files; every node removes its logs. A step does
 * whatever has become possible on this node. */
#pragma once

#include "common/settings.h"

#include <stdio.h>

struct recovery_terms {
    const struct settings *settings;
    FILE *out;              /* Hears of each file. NULL leaves the finishing to another node. */
    const char *lost_hosts; /* Patterns of those to give up, or NULL. */
    bool retries;           /* Other nodes are to try again what failed there. */
};

struct recovery_state {
    bool alive;        /* Its servers run. */
    bool has_losses;   /* A file will never arrive whole. */
    char *waiting_for; /* Hosts that have a step to take, with commas between; NULL if none. The caller frees
                          it. */
    bool summaries_only; /* That step is quick. */
    bool only_tidying;   /* That step only removes logs. */
};

struct found_run {
    uint64_t run;
    bool is_here; /* It has had servers on this node. */
};

/* All of this user's runs, dead or alive, that have logs on this node or a board. The caller frees the list.
 * Removes what dead servers left that holds no data. */
size_t recovery_find_runs(const struct settings *settings, struct found_run **runs);

int recovery_step(const struct recovery_terms *terms, uint64_t run, struct recovery_state *state);
