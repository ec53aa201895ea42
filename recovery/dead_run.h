/* A run whose servers have died, as this node sees it: the parts that lie here, and the summaries of the
 * others.
 */
#pragma once

#include "recovery/part.h"

#define UNKNOWN_HOST "unknown" /* Stands for the other hosts of a run that has no roster. */

struct dead_run {
    const struct settings *settings;
    uint64_t id;
    struct board board;
    char host[HOST_NAME_MAX + 1];
    struct roster_entry *roster; /* NULL if there is none. */
    struct part *parts;          /* By rank; NULL if nothing is left of the run. */
    size_t count;
    uint64_t board_format; /* The roster's format, or 0 without one. */
    bool is_alive;
    bool is_dying;    /* It is alive, but one of its servers here is dead or dying. */
    bool is_all_here; /* All its servers ran on this node, so the board is not needed. */
};

/* Reads the roster and this node's catalogs, and locks those against other recoveries. Always to be closed.
 */
int dead_run_open(struct dead_run *run, const struct settings *settings, uint64_t id, const char *lost_hosts);
void dead_run_close(struct dead_run *run);

const char *dead_run_host(const struct dead_run *run, size_t rank);

/* The first says whether that server ran on this node. The second says whether its host matches the patterns,
 * which may be NULL. */
bool dead_run_is_here(const struct dead_run *run, size_t rank);
bool dead_run_is_among(const struct dead_run *run, size_t rank, const char *hosts);

bool dead_run_has_other_hosts(const struct dead_run *run);

/* The folder of one of its servers on this node that is still running, or NULL. */
const char *dead_run_live_folder(const struct dead_run *run);

/* Makes a part known if it can: from its logs, whose summary it then posts, or from its summary. One whose
 * logs are gone from this node, or whose host is among `lost_hosts`, is given up for all nodes. */
int dead_run_learn(struct dead_run *run, struct part *part, const char *lost_hosts);

/* Once all parts are known: gives each lost one the catalog that its partner has a copy of. */
int dead_run_use_copies(struct dead_run *run);
