/* The versions that this server keeps on disk (common/kept.h), from their retiring until a later round has
 * landed. A call that waits does so for the file's own file system, but only briefly for the state folder's.
 */
#pragma once

#include "common/file_key.h"
#include "common/kept.h"
#include "server/runtime/request.h"

/* Looks at the state folder, so it comes before the server takes requests. */
void keeping_start(struct server *server);

/* The file `fd` is about to lose its last name. The first comes before its home is asked whether it is
 * wanted, so that no round lands unnoted meanwhile. The second keeps it, unless `terms` is NULL, and waits.
 * With `unless_temporary` it passes over a file that lies in a folder such as /tmp. */
void keep_deleted_begin(struct server *server);
void keep_deleted_end(struct server *server, int fd, const struct file_facts *facts,
                      const struct kept_terms *terms, bool unless_temporary);

/* The hidden name of a deleted file, until the next wait; or NULL. */
const char *kept_name(const struct server *server, const struct file_key *key);

/* Lets go of a deleted file whose terms name no round that will come. */
void keeping_end_unless_needed(struct server *server, const struct file_key *key);

/* The file at `path` is about to get a mark that says that it is intact. Waits. */
void keep_in_place(struct server *server, const char *path, const struct kept_terms *terms);
void keeping_end_in_place(struct server *server, uint64_t file);

/* A spare is a new hidden file for a version of the file at `path`. These wait. The first two return its
 * descriptor; the server that has made it keeps it. */
int keep_spare_make(struct server *server, uint64_t id, const char *path, uint64_t lane, uint32_t permissions,
                    const struct kept_terms *terms);
int keep_spare_open(struct server *server, uint64_t id, const char *path, uint64_t lane);
int keep_spare_finish(struct server *server, uint64_t id);
void keeping_end_spare(struct server *server, uint64_t id);

/* What has landed of this file is part of round `cut` too. Waits. */
void keeping_carry_over(struct server *server, uint64_t file, uint64_t cut);

/* The file has a new path. */
void keeping_follow(struct server *server, uint64_t file, const char *path);

/* The first says whether this server may be keeping files of that file system, so that recovery needs to know
 * how far its rounds have got. The second notes that for recovery, and waits. */
bool keeping_has_any(const struct server *server, uint64_t system);
void keeping_note_landed(struct server *server, uint64_t system, uint64_t round);

/* Round `ended` is over, and `landed` is the last that has landed: lets go of what no round can need. */
void keeping_release(struct server *server, uint64_t system, uint64_t landed, uint64_t ended);
void keeping_release_all(struct server *server, uint64_t system);

/* Waits until nothing is being noted or let go. The run's end then deals with what is still kept. */
HANDLER(end_keeping);
