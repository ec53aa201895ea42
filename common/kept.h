/* Files that a program deleted, or renamed over, while newer ones were still only in the cache. Each keeps a
 * hidden hard link until those have arrived, so that a lost node does not take both checkpoints with it.
 *
 * STATE_DIR/kept-1/RUN/ has two symbolic links for each: ID.file to the hard link, and ID.was to the old
 * path. Symbolic links, because a file system orders them before the deletion without an fsync. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kept_place {
    const char *state_dir;
    uint64_t run;
};

/* Gives the open file a hidden name on its own file system. `id` is unique in the run. */
int kept_add(struct kept_place place, uint64_t id, int fd);

/* Lets the deletion take effect. Freeing a large file can take a while. */
void kept_drop(struct kept_place place, uint64_t id);

/* Ends all that a run kept. If the newer files did not all arrive, each kept one comes back as PATH.previous,
 * and the user is told. */
void kept_resolve(const char *state_dir, uint64_t run, bool successors_arrived);
