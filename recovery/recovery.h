/* Finishes the files of runs whose servers have died. It needs no MPI, and can be killed and run again.
 * recovery/step.h has the way that the nodes work together. */
#pragma once

#include "common/settings.h"

#include <stdio.h>

/* A step that other nodes are to take. */
struct errand {
    const char *hosts; /* Their names have commas between them. */
    uint64_t run;
    const char *lost_hosts;
    double patience; /* 0 for a step that writes files, and may take any time. */
    /* A launcher that starts on all the job's nodes may fail for a lost one. */
    enum { LOSS_UNKNOWN, LOSS_POSSIBLE, LOSS_KNOWN } loss;
};

struct recovery_terms {
    const struct settings *settings;
    FILE *out;              /* Hears of each file. */
    const char *lost_hosts; /* Patterns of the hosts to give up, or NULL. */

    /* Has each of the hosts call `recover_step`, and returns when they have or cannot. */
    void (*reach)(const struct settings *settings, const struct errand *errand);

    bool (*call_roll)(const char *folder); /* As in recovery/step.h. */
    bool gives_up_silent_hosts;            /* It does so only as far as recovery/silence.h allows. */

    /* Has each of the hosts call `recover_step` with only itself as lost. Returns those where that does not
     * end well, for the caller to free; or NULL. If this is NULL, `lost_hosts` is taken on trust. */
    char *(*try_each)(const struct settings *settings, const struct errand *errand);
};

/* Recovers the dead runs that had a server on this node, or with `anywhere` all. Says what stands in the way.
 * Returns whether every file arrived whole. */
bool recover_runs(const struct recovery_terms *terms, bool anywhere);

/* For a server that is starting: recovers only what needs no other node, and says nothing of the rest. */
void recover_without_others(const struct settings *settings);

/* Takes one step on behalf of a recovery on another node. An error is explained. */
int recover_step(const struct recovery_terms *terms, uint64_t run);
