/* A member's index: its extents in the metadata service. Part of it may lie in LevelDB, so any call that
 * reads or changes it may wait, and is made under the member's index mutex. A drain cannot wait: what it
 * cannot add at once goes to the member's backlog, which enters the index before anybody next looks.
 *
 * So a LevelDB that hangs delays only the files that have extents in it. */
#pragma once

#include "metadata/extent_map.h"
#include "server/member/member.h"
#include "store/record.h"

/* Takes a write from a ring. Writes come in stamp order. Does not wait. */
void index_add(struct member *member, const struct record *record);

/* Locking pins the member, and catches up with its backlog. Unlocking frees the chunks that became empty. */
void index_lock(struct member *member);
void index_unlock(struct member *member);

/* Under the mutex: adds what has been drained since it was locked. */
void index_catch_up(struct member *member);

/* Under the mutex: makes bytes that another member has in the logs this one's too. */
void index_share(struct member *member, const struct extent *piece);

/* Counts a piece of the log as no longer part of the file. For the metadata service to call. */
void index_release(struct member *member, const struct extent *piece);

/* Both work as `extent_map_walk` does, over the member's own extents. `index_walk` takes the mutex, and
 * `index_walk_locked` needs it held. */
int index_walk(struct member *member, struct range range, extent_visitor visit, void *arg);
int index_walk_locked(struct member *member, struct range range, extent_visitor visit, void *arg);

/* Whatever is still where `piece` says has been copied to `address`, and is to be read from there. Waits. */
void index_move(struct member *member, const struct extent *piece, uint64_t address);
