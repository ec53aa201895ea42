/* What a client asks for when it connects, opens a file or acts on one. */
#pragma once

#include "common/stripe_hints.h"

enum client_role {
    ROLE_APPLICATION, /* A rank: keeps the servers alive, is scheduled, and its reads are counted. */
    ROLE_TOOL,        /* The command or the guard. */
    ROLE_POSIX, /* A process that is no rank, and has captured files. Its I/O is counted as a rank's is. */
};

/* How a program has opened a file. */
enum file_kind { KIND_MPI_IO, KIND_POSIX, FILE_KINDS };

enum open_flag {
    OPEN_READ = 1,
    OPEN_WRITE = 2,
    OPEN_CREATE = 4,
    OPEN_EXCLUSIVE = 8,
    /* It is never combined with other flags. Writes give the cache what the disk already has, and the file
       stays clean. */
    OPEN_STAGE = 16,
};

struct open_terms {
    struct stripe_hints stripes;
    double max_lag;
    uint32_t flags;
    uint8_t flush;
    uint8_t consistency;
    uint8_t laminate;
    uint8_t coupled; /* It is under a workflow lock. */
    uint8_t waits_at_exit;
    uint8_t kind;
    uint8_t wants_copy; /* Its close waits until its data is on two nodes, or on disk. */
};

enum file_action {
    FILE_QUERY, /* Only asks for its state. */
    FILE_WAIT, /* Waits until what was written so far is on disk. If no flush is due, it fails and says so. */
    FILE_FLUSH,    /* The same, starting the flush in any mode. */
    FILE_RELEASE,  /* Flushes and drops the cached copy: something else is about to write to the file. */
    FILE_UNLINKED, /* It lost a name, perhaps its last. To the home, `argument` says that it is kept. */
    FILE_RENAMED,  /* It has a new name. */
    FILE_TRUNCATE, /* To `argument` bytes, on disk too. If it is not `known`, the caller does that itself. */
    FILE_SHORTEN,  /* The same for a caller without a descriptor: the disk may follow later. */
    FILE_SET_TIME, /* `argument` is its modification time. If it is not `marked`, the caller sets the disk's.
                    */
    FILE_LAMINATE, /* Makes it read-only for good. */
    FILE_DEMOTE,   /* Flushes it, and has all processes use the disk's copy from now on. */
    FILE_PROMOTE,  /* Undoes that, if nobody has opened it since the open that got `argument` as its
                      `demotion`. */
    FILE_ACTION_COUNT
};
