/* The primary is the server that set a file's mark. It alone watches for other programs' changes to the file,
 * decides the fate of each flush, shrinks the file, completes it and takes the mark off. flush/target.h has
 * the rules that it keeps.
 *
 * One thread makes these calls and those of flush/primary_attempt.h, and all but `primary_target` may wait.
 * Only `primary_yield` and `primary_step_aside` may be called while another waits. A `path` is the file's as
 * far as the caller knows, and is copied. */
#pragma once

#include "common/mark.h"
#include "flush/primary_host.h"

struct primary;

/* Marks the file `fd`, which must stay open. `disk` goes in as the file's opener saw it, and comes out as it
 * is now. -ERR_MARK_TAKEN if it has a mark. */
int primary_create(const struct primary_host *host, int fd, const char *path, const struct mark *mark,
                   struct disk_state *disk, struct primary **primary);

/* Takes NULL. No flush may be under way. */
void primary_free(struct primary *primary);

/* Cuts the disk's copy if it is longer than `size`. -ERR_CHANGED if that would keep another program's bytes.
 */
int primary_shrink(struct primary *primary, uint64_t size, uint64_t *old_size);

/* Says that the primary's descriptors are about to refer to the name `hidden`, so that it does not take that
 * for a rename. */
void primary_step_aside(struct primary *primary, const char *hidden);

/* Lets other programs change the file from now on. */
int primary_yield(struct primary *primary);

/* Takes the mark off. If that succeeds, it closes the file and puts its state into `disk`. `changed` says
 * that the disk may differ from the cached copy, or that a later change might not show in the file's time. */
int primary_unmark(struct primary *primary, const char *path, const struct unmark_terms *terms,
                   struct disk_state *disk, bool *changed);

/* Removes the sidecar of a deleted file. A mark that is an attribute stays, so that the file does not pass
 * for whole under a hidden name. */
int primary_abandon(struct primary *primary, const char *path);

/* Leaves the file as if it had not been written to. Fails if old bytes were overwritten: it then keeps its
 * mark, since it must not pass for whole. */
int primary_discard(struct primary *primary, const char *path);
