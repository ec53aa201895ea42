/* All the files that have their home at one server: to list them, to flush them and to end them. */
#pragma once

#include "server/runtime/request.h"
#include "workflow/states.h"

/* A file as it is at one moment. */
struct home_facts {
    uint64_t id;
    const char *path;
    uint64_t disk_size; /* 0 if all of it is in the cache. */
    enum workflow_state state;
    const char *failure; /* Of its last flush, or NULL. */
};

/* How far the disk is behind a home's files, in seconds. See lag.h. */
struct lag_totals {
    double lag;
    double skipped_lag;
    double peak_lag;
    uint64_t late_files;
    uint64_t skipped_files;
    bool is_late; /* A file has been late or skipped since the oldest one that is behind was closed. */
};

void homes_start(struct server *server);

/* Visits the files that are not deleted. `visit` must not wait. */
void homes_each(const struct server *server, void (*visit)(void *arg, const struct home_facts *facts),
                void *arg);

/* Counts the files that are marked and not deleted. */
uint64_t homes_count_dirty(const struct server *server);

/* The closes and syncs that have waited for the disk, for want of a copy. */
uint64_t homes_count_uncopied(const struct server *server);

struct lag_totals homes_lag(const struct server *server);

/* The last application has left this server. */
void homes_note_departure(struct server *server);

HANDLER(flush_homes);

/* Once all servers are frozen: flushes or discards what is left. Fails if a file still needs the logs. */
HANDLER(empty_homes);

/* Fails if a flush has ever gone beside its file. */
HANDLER(diversions);
