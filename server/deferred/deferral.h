/* Deferred folders, as the rest of the server sees them. docs/architecture.md describes them. */
#pragma once

#include "server/runtime/request.h"

/* All servers call this together, before they take requests, since it examines the deferred folders on disk.
 */
int deferral_start(struct server *server);

/* These are for the whole instance, and wait. */
int deferral_flush(struct server *server, enum flush_scope scope);
int deferral_discard(struct server *server);
void deferral_remove_scratch(struct server *server);
int deferral_diversions(struct server *server);

/* These are for a process that is ending, and take the fields of the message `depart`. Both wait. */
int deferral_await(struct server *server, const struct session *session, double patience);
void deferral_end_session(struct server *server, const struct session *session, unsigned closes,
                          bool has_departed);

struct deferral_totals {
    uint64_t files; /* The first three count what is a draft now. */
    uint64_t folders;
    uint64_t bytes;
    uint64_t made; /* Drafts of both kinds, since the start. */
    uint64_t made_real;
    double lag;
};

struct deferral_totals deferral_totals(const struct server *server);

/* Visits the files that this server holds as drafts. `visit` must not wait. */
void deferral_each(const struct server *server,
                   void (*visit)(void *arg, struct list_entry entry, const char *path, const char *failure),
                   void *arg);

HANDLER(deferral_step);
HANDLER(await_drafts);
