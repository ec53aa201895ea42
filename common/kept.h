/* Files that a program deleted, or renamed over, while newer ones were still only in the cache. Each keeps a
 * hidden hard link until those have arrived, so that a lost node does not take both checkpoints with it.
 *
 * STATE_DIR/kept-1/RUN/ has two symbolic links for each: ID.file to the hard link, and ID.was to the old
 * path. Symbolic links, because a file system orders them before the deletion without an fsync. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct kept_place {
    const char *state_dir;
    uint64_t run;
};

/* The `nth` place, counted from 0, that could take the hidden name of the file at `path`: a folder of the
 * same file system. The state folder comes first if it is one, as `state_is_near` says. False if there are no
 * more. Of the file systems, this call and `kept_link` ask only the file's, and `kept_note` only the state
 * folder's. `id` is unique in the run. */
bool kept_choose(struct kept_place place, uint64_t id, const char *path, uint64_t device, bool state_is_near,
                 unsigned nth, char hidden[PATH_MAX]);

/* Notes, or notes anew, that `hidden` is about to become a name of the file at `path`. */
int kept_note(struct kept_place place, uint64_t id, const char *path, const char *hidden);

/* Gives the open file its hidden name. */
int kept_link(int fd, const char *hidden);

/* Together they let the deletion take effect. Freeing a large file can take a while. */
void kept_unlink(const char *hidden);
void kept_remove_notes(struct kept_place place, uint64_t id);

/* Ends all that a run kept. If the newer files did not all arrive, each kept one comes back as PATH.previous,
 * and the user is told. */
void kept_resolve(const char *state_dir, uint64_t run, bool successors_arrived);
