/* The guard's fast path: is this file of any interest? Two system calls for most files, no allocation and no
 * lock, so it is safe in a signal handler and inside an allocator. */
#pragma once

#include <stdbool.h>

/* A file as the *at calls name it. */
struct place {
    int folder;
    const char *path; /* As the program gave it, so perhaps NULL. */
    bool follow;      /* Whether a symbolic link at its end is followed. */
};

enum finding {
    FOUND_PLAIN, /* It has no mark, or cannot be reached, which the real call will report. */
    FOUND_NOTHING,
    FOUND_SUSPECT, /* It may have a mark, or this node's view of it may be stale. */
};

/* All keep errno. */
enum finding probe(struct place place);
enum finding probe_for_status(struct place place);
enum finding probe_descriptor(int fd);

/* Whether an error may be temporary. That of a bad path is not: the real call will meet it too, and report
 * it. */
bool is_shortage(int error);

/* Whether a file without a mark may be one that was flushed. A flush sets `mtime`, so that
 * differs from `ctime`, as it does not in a file that was last written by plain calls. */
bool may_be_cached(struct place place);
bool descriptor_may_be_cached(int fd);

bool node_has_lustre(void);
