/* A server's logs, and the reading of them. The event thread copies from DRAM itself. For the other tiers it
 * makes a plan over pinned chunks, which workers carry out. What has overflowed is read from its lender. */
#pragma once

#include "metadata/extent_map.h"
#include "server/runtime/server.h"
#include "store/pool.h"

/* Makes the DRAM log, and the control segment for tiers of so many chunks. */
int logs_start(struct server *server, const uint64_t chunks[TIER_COUNT], uint64_t numa_mask);

struct pool *logs_pool(const struct server *server);
int logs_control_fd(const struct server *server);

/* A tier's log has been made. The path is NULL until then. */
void logs_add(struct server *server, enum tier tier, const char *path, int fd);
const char *logs_path(const struct server *server, enum tier tier);

/* Frees the chunks that have become empty. Readers must have been told first that their bytes are gone. */
void logs_reclaim(struct server *server);

/* Starts out zeroed, but for the first two fields. */
struct read_plan {
    struct server *server;
    bool streams; /* Copies from DRAM go past the CPU's caches, and need a `stream_fence`. */
    struct planned_read *reads;
    size_t count;
    struct lent_read *lent;
    size_t lent_count;
    uint64_t *loans; /* The addresses of the reads in `lent`, whose loans the plan retains. */
    size_t loan_count;
};

/* Has a piece of `file`, which an extent map has just shown, copied to `into`: now, or by `read_plan_finish`.
 */
void read_plan_add(struct read_plan *plan, uint64_t file, const struct extent *piece, char *into);

/* Waits for the rest, and ends the plan. On an error, `failed` gets the piece that could not be read. */
int read_plan_finish(struct read_plan *plan, struct range *failed);
