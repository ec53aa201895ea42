/* What the files of server/member/ share. */
#pragma once

#include "common/fatal.h"
#include "metadata/metadata.h"
#include "protocol/orders.h"
#include "server/runtime/server.h"
#include "server/runtime/task.h"
#include "store/control.h"

struct member_link {
    struct member *prev, *next;
};

/* Each group of fields is changed by the file that it names. */
struct member {
    /* member.c */
    struct server *server;
    uint64_t id;
    uint64_t logged_as; /* The id in the records of its bytes: its own, or for a spare's member the file's. */
    struct file_key key;
    unsigned pins;
    struct waiters unpinned;
    uint64_t invalidations;
    UT_hash_handle hh;

    /* obey.c: what the home has told it. */
    uint64_t epoch;
    bool is_solo;
    bool is_marked;
    bool is_private; /* Its file system is a node's own. */
    enum flush_mode mode;
    uint64_t flushed;   /* The disk has every write through this stamp. */
    uint64_t evictable; /* Every member has recorded the flush through this stamp, so older bytes may go. */
    uint64_t disk_limit;
    uint64_t disk_size;

    /* catalog_writer.c */
    char *path;
    struct catalog_notes *notes; /* NULL unless the catalog has the file. */

    /* slots.c */
    enum admission admits;
    unsigned handles;
    unsigned write_handles;
    bool has_strays; /* Handles that it would no longer admit. The home waits to hear that they are gone. */
    bool has_lost_writer;
    bool is_touched;
    enum { NOT_DEMOTED, DEMOTION_BEGUN, DEMOTION_FINAL } demotion;
    struct file_slot *slot;
    uint64_t *leases; /* The indexes of the ranges that it may write without a commit. */
    size_t lease_count;

    /* descriptors.c */
    int fd; /* From the open of its first writer until the mark comes off; else -1. */
    uint64_t lane;
    struct member_link holding;

    /* index.c */
    struct metadata_file *extents;
    struct mutex index_mutex;
    struct backlog *backlog; /* Writes that are drained, but wait to enter the index; or NULL. */
    uint64_t
        indexed_fence; /* For whoever has the mutex: the index has this node's writes through this tick. */
    uint64_t size;     /* The file is at least this long. */
    uint64_t newest;   /* The stamp of the last write in the index. */
    uint64_t bytes[TIER_COUNT];
    uint64_t overflow;  /* The bytes that are on a storage server instead. */
    uint64_t dirty;     /* Of those bytes, the ones with a stamp above `flushed`. */
    uint64_t unindexed; /* The bytes of the backlog. */

    /* copies.c */
    bool is_copied;            /* Its new writes go to the partner too. */
    struct extent_map *copied; /* Where the partner has those that the disk lacks; or NULL. */
    uint64_t unsent;           /* Bytes that are on their way there. */
    uint64_t last_write;       /* The stamp of the last write that was drained. */
    uint64_t last_uncopied;    /* The stamp of the last write that has no copy. */
    uint64_t last_single;      /* The stamp of the last write that was meant to have no copy. */

    /* times.c */
    struct file_time time;

    /* spares.c */
    struct spare *spare; /* NULL unless it is a spare's member. */

    /* delegation.c */
    bool is_delegated;

    /* eviction.c */
    struct member_link clean[TIER_COUNT];
    struct member_link counted;
    uint32_t weight;
    uint8_t standing;
    bool was_written;

    /* room.c */
    bool has_asked_for_flush;
    uint64_t in_vain_below; /* While `flushed` is below this, a flush of the file would free no room. */

    /* primary_host.c */
    struct primary *primary; /* If this server set the mark. */

    /* share.c: the last attempts at a flush that the home has cancelled, and has hurried. */
    uint64_t cancelled_attempt;
    uint64_t urgent_attempt;
    int writer_fds[2]; /* The descriptors that its share last wrote through. The lane's jobs set them. */
};

/* Declares the handler of an order. It returns the report's status. */
#define ORDER_HANDLER(name)                                                                                  \
    int obey_##name(struct member *member, const struct name##_order *order, struct name##_answer *answer)
