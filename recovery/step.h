/* One node's step in the recovery of a run. It does whatever has become possible there, and can be killed and
 * taken again at any point.
 *
 * Only a node can read its own logs, and perhaps only some can reach a file. So the nodes work over the run's
 * board: each posts a summary; each file's decider posts its fate; each holder writes its bytes; the decider
 * finishes the file; one node tells the user; and only then does each remove its logs. */
#pragma once

#include "common/settings.h"

#include <stdio.h>

struct step_terms {
    const struct settings *settings;
    FILE *out; /* Hears of each file. NULL leaves that, and the end of the run, to another node. */
    const char *lost_hosts; /* Patterns of the hosts to give up, or NULL. */
    bool retries;           /* What failed on other nodes is waited for, since they will try it again. */

    /* Has the server whose instance has that folder call the roll. Returns false if all servers have
     * answered. Only for a run with a server on one of `lost_hosts`. */
    bool (*call_roll)(const char *folder);
};

enum awaited {
    AWAITS_SUMMARIES,
    AWAITS_FILES,
    AWAITS_REMOVALS,
    AWAITS_ROLL_CALL, /* The run may be well, and only its own nodes can find that out. */
};

struct step_result {
    bool is_dying;           /* Some of its servers are dead, and others not yet. So nothing was done. */
    bool is_alive_elsewhere; /* It runs, and on other nodes too, which this one cannot vouch for. */
    bool has_losses;         /* A file will never arrive whole. */
    /* The hosts that have a step to take, with commas between, or NULL. The caller frees it. */
    char *waiting_for;
    enum awaited awaited;
    uint64_t progress; /* Differs from the last step's if any node has got further since. */
};

/* A run whose servers are alive is left alone, unless they wait for a lost one. An error is explained, and
 * leaves the logs. */
int recovery_step(const struct step_terms *terms, uint64_t run, struct step_result *result);
