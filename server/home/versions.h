/* A version is a file as its last writer closed it. A program retires it by deleting it, renaming over it or
 * rewriting it. These calls see to it that a version outlives that for as long as a round needs it. */
#pragma once

#include "server/home/private.h"

/* Every request that may retire the file with this key lies between these two, so that no cut falls into it.
 * The first waits, without the file's mutex. */
struct home_rounds *versions_begin_change(struct server *server, const struct file_facts *facts,
                                          bool may_retire);
void versions_end_change(struct home_rounds *rounds, enum stir stir);

/* A program that never rests is about to retire a version that no cut has taken. Waits. */
void versions_warn_cutter(struct home_rounds *rounds, double closed_at);

/* The rest need the file's mutex. */

/* A program has read the file. */
void versions_note_reader(const struct home_file *file);

/* Whether the disk's copy of a file without a mark may be part of a checkpoint. */
bool versions_knows(const struct server *server, const struct file_key *key);

/* Comes before a marked file's closed version is changed. Waits, and may give up the mutex meanwhile, so the
 * file may be in any state afterwards. */
void versions_retire(struct home_file *file);

/* A file without a mark, which the disk has as `disk`, is about to get one. Returns whether that version is
 * to be kept in place, and then on which terms. */
bool versions_keeps_in_place(const struct home_file *file, const struct disk_state *disk,
                             struct kept_terms *terms);

/* The first notes that the file has got its first writer, and the second that a writer has gone. `is_changed`
 * says whether the file has changed since it was marked. */
void versions_note_open(struct home_file *file);
void versions_note_close(struct home_file *file, bool is_changed);

/* The file has lost its last name. `is_kept` says that it has a hidden one. Waits. */
void versions_note_deletion(struct home_file *file, bool is_kept);

/* The file has lost its mark, or is leaving the cache. Waits. */
void versions_end(struct home_file *file, bool has_arrived);

HANDLER(doom);
HANDLER(version);
