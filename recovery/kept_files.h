/* The end of what a run has kept (common/kept.h): it goes, or it comes back. */
#pragma once

#include "common/mark.h"

/* The file `fd`, which is at `path` and has a mark that says it is intact, is about to be changed. Copies it
 * to a hidden name first, if the disk has room. */
void kept_save_intact(const char *state_dir, int fd, const char *path, const struct mark *mark);

/* What became of the files that are newer than the kept ones. */
enum successors {
    SUCCESSORS_ARRIVED,
    SUCCESSORS_UNSEEN, /* None is lost, but the servers died with no closed file, perhaps before one was made.
                        */
    SUCCESSORS_LOST,
};

/* The last checkpoint that landed comes back, each kept file as PATH.previous, and the user is told: if its
 * successors are lost, if the writer of one that replaces a kept file was killed, or if they are unseen and
 * nothing has taken a kept file's path. The rest goes. */
void kept_resolve(const char *state_dir, uint64_t run, enum successors successors);
