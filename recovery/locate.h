/* Finds a dead run's file on this node. Inode numbers are used again, so its birth must match too, and only
 * its mark says that it is still ours to write to. */
#pragma once

#include "flush/target.h"

/* What is known of the file. */
struct sought {
    uint64_t run;
    uint64_t id;
    uint64_t inode;
    uint64_t birth;
};

struct located {
    enum presence presence; /* FILE_IS_THERE, FILE_LOST_ITS_MARK or FILE_IS_MISSING. */
    int fd;                 /* O_PATH, for the caller to close; -1 if it is missing. */
    struct disk_state disk;
    char path[PATH_MAX];
};

/* What earlier searches have learned, since the files of a folder mostly go together. Starts out zeroed. */
struct search_memory {
    char folder[PATH_MAX];
    char moved_to[PATH_MAX];
    unsigned failures;
};

/* Looks at one path. Unless the file is there, `located` is left as it was. An error means that it is not
 * known.
 */
int locate_at(const struct sought *sought, const char *path, struct located *located);

/* The servers may have died between a rename and hearing of it. Looks for the file under another name in the
 * folder of `path`, and under the same name in the folders nearby. */
int locate_near(const struct sought *sought, const char *path, struct search_memory *memory,
                struct located *located);
