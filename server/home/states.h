/* A file's life at its home, as a table. Pure. */
#pragma once

#include <stdbool.h>

enum file_state {
    FILE_EMPTY,     /* The cache has none of its bytes. */
    FILE_STAGING,   /* Bytes that the disk has are being brought in. */
    FILE_CLEAN,     /* The cache has bytes of it, and the disk has them too. */
    FILE_WRITING,   /* It is marked, and open for writing. */
    FILE_STRAYS,    /* The leaders of its writers have gone, but other ranks of theirs still have it open. */
    FILE_DIRTY,     /* It is marked, and has no writer. */
    FILE_UNMARKING, /* It is flushed, and its mark is coming off. */
    FILE_GONE,      /* It has left the cache. Tasks that waited for it find it so. */
    FILE_STATES
};

enum file_event {
    WRITER_OPENED,
    WRITERS_CLOSED,
    STRAYS_FOUND,
    UNMARK_BEGUN,
    UNMARK_FAILED,
    UNMARK_DONE,
    STAGER_OPENED,
    STAGERS_CLOSED,
    BYTES_GONE,
    DROPPED,
    FILE_EVENTS
};

/* How many there are of what the states constrain. */
struct file_counts {
    unsigned opens;
    unsigned writers; /* These two are among the opens. */
    unsigned stagers;
    bool is_flushing;
};

/* False if the event cannot happen in that state. */
bool file_state_after(enum file_state state, enum file_event event, enum file_state *after);

/* The invariant: whether a file in that state may have those counts. */
bool file_state_allows(enum file_state state, struct file_counts counts);

/* Whether the file may have its mark, and the disk be behind. */
bool file_state_is_marked(enum file_state state);
