/* Where the bytes of a dead run's file go, and writing them there. */
#pragma once

#include "recovery/plan.h"

#include <stdio.h>

enum fate {
    FATE_NONE,    /* It is finished, or was deleted. */
    FATE_MARKED,  /* It is there, with our mark. */
    FATE_CHANGED, /* That, but something else has changed it. Our bytes go beside it. */
    FATE_MISSING, /* It is nowhere to be found. Our bytes go beside where it was. */
};

struct target {
    enum fate fate;
    int fd; /* O_PATH, of the user's file; or -1. */
    int error;
    struct disk_state disk;
    char path[PATH_MAX];
    char saved[PATH_MAX]; /* Where our bytes go instead. */
};

/* Inode numbers are used again, so only the mark says that a file is the one. */
int target_find(struct target *target, const struct noted_file *file, uint64_t run, const char *state_dir);
void target_close(struct target *target);

/* Writes and syncs the bytes that this part holds, but for the file's last. */
struct replayed target_replay(const struct target *target, const struct planned_file *file,
                              struct part *part);

/* Once all parts have been replayed: writes the end, takes the mark off if nothing is lacking, and tells
 * `out`. Returns 0, 1 if it is done but the file did not arrive whole, or -errno if it is worth another try.
 */
int target_finish(const struct target *target, const struct planned_file *file, const struct part *parts,
                  size_t count, const char *flawed_host, FILE *out);
