/* Makes this server's drafts real, many at once. The calls that wait take locks on names, so their caller
 * holds none. */
#pragma once

#include "server/deferred/private.h"

enum flush_choice {
    CHOOSE_DUE,
    CHOOSE_BEHIND, /* All but scratch. */
    CHOOSE_ALL,
};

/* The first flushes the files below the folder `top`, and does nothing if that is unknown. The second flushes
 * one file. Both wait. */
int drafts_flush(struct tree *tree, uint64_t top, enum flush_choice choice);
int draft_flush(struct tree *tree, struct draft_place place);

/* Makes real the folders that were created through this server. Waits. */
int own_folders_flush(struct tree *tree, enum flush_choice choice);

/* Something has become due. It is flushed when the programs pause, or have kept on for long. */
void flusher_wake(struct tree *tree);

/* Waits until those that are due now have arrived; but not once that has failed or stalled, nor beyond
 * `patience` seconds, which gives -ERR_WOULD_WAIT. */
int drafts_await(struct tree *tree, double patience);

/* Tells those who have the draft open that it is at `path` now. Waits. */
void draft_tell_openers(struct server *server, const struct draft *draft, const char *path);
