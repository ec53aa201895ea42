/* Keeps the catalog: notes each change before it is acted on, and rewrites the whole when it is mostly
 * history. The catalog lies in the run folder, so no call waits. mirror.h takes it to the partner. */
#pragma once

#include "server/member/member.h"
#include "store/catalog.h"

/* Makes the catalog, with the logs that there are. `index` is the folder for LevelDB, or NULL. */
int catalog_writer_start(struct server *server, const char *index);

/* Notes a log that has been created. Call this before `logs_add`. */
int catalog_note_log(struct server *server, enum tier tier, const char *path);

/* Names a log that is about to be created, so that recovery removes it wherever the server is killed. */
int catalog_note_planned_log(struct server *server, enum tier tier, const char *path);

/* Notes that the log reaches at least to the end of this chunk, which has a record. A log that is cut short
 * loses its records with its data, so recovery could not tell from the log itself that anything is
 * missing. */
void catalog_note_chunk(struct server *server, uint64_t address);

/* Call this before the server `rank` is lent a chunk, or its catalog is copied here. */
int catalog_note_borrower(struct server *server, int rank);

/* Notes an entry about a deferred folder, in the place of the last one of that kind and `value`. */
int catalog_note_deferred(struct server *server, struct catalog_entry entry, const char *text);

/* Call this before bytes of the file are left to that lender alone. Fails unless the catalog has the file. */
int catalog_note_overflow(struct member *member, int lender);

/* The file is opened for writing, and `servers` may hold its bytes. */
int catalog_note_open(struct member *member, const uint16_t *servers, size_t count);

/* These note nothing unless the catalog has the file. `catalog_note_path` sets the member's path in any
 * case. */
int catalog_note(struct member *member, struct catalog_entry entry);
int catalog_note_path(struct member *member, const char *path);
void catalog_note_dropped(struct member *member);
