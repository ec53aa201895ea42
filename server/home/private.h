/* What the files of server/home/ share. A file's home knows who has it open and whether the disk is behind,
 * and orders all that changes that: opens, resizes, flushes and its end. It holds none of the bytes. */
#pragma once

#include "common/fatal.h"
#include "flush/coordinator.h"
#include "flush/queue.h"
#include "server/home/states.h"
#include "server/runtime/orders.h"
#include "server/runtime/task.h"

#define SIZE_UNKNOWN UINT64_MAX

/* One open, by all the ranks of a communicator. */
struct home_open {
    uint64_t id;
    struct open_terms terms;
    int64_t pointer;
    uint64_t lock_holder; /* A session, or 0. */
    struct home_open *prev, *next;
};

/* Whose bytes a file has. */
enum authorship {
    BYTES_MIXED,   /* It was not empty when we began to write it. */
    BYTES_OURS,    /* All were written through the cache. */
    BYTES_SCRATCH, /* The same, with flush=off: the file is deleted when the servers stop. */
};

/* What the files of one file system share. */
struct home_disk {
    uint64_t disk;
    struct mutex preparing;
    struct home_disk *next;
};

struct home_file {
    struct server *server;
    uint64_t id;
    struct file_key key;
    char *path;
    uint16_t *members; /* The first `shard_count` are its shards. */
    size_t member_count;
    size_t shard_count;
    uint16_t primary; /* The member that last set its mark. */

    struct mutex mutex; /* Held while it gives orders, but for those of a flush that wait for the disk. */
    unsigned users;
    struct waiters changed;

    enum file_state state;
    struct file_counts counts;
    bool is_deleted; /* It has no name left, and goes when its last open does. */
    bool is_discarded;
    struct home_open *opens;
    uint64_t epoch; /* Rises before anyone may change the file. */
    uint64_t size;  /* Without what the disk has; SIZE_UNKNOWN while it can change. */
    double closed_at;
    struct disk_state disk; /* That the cached bytes are good for, while it is not marked. */
    enum authorship authorship;

    /* From the terms of its opens. */
    enum flush_mode mode;
    struct stripe_hints wanted_stripes;
    bool is_laminated;
    bool is_coupled;
    bool was_read; /* Since it was last opened for writing. */

    struct home_disk *file_system;
    struct flush_entry *flush;
    unsigned
        room_waiters; /* Members that need its flush for room. They do not keep it from being cancelled. */
    struct flush_progress progress;
    uint64_t resized_at;    /* The stamp of its last truncation. */
    uint64_t covered_epoch; /* While the file has this epoch, the running flush has all its writes. */
    struct stripe_hints stripes;

    struct home_file *marked_prev, *marked_next;
    UT_hash_handle hh;
    UT_hash_handle by_key;
};

struct homes {
    struct home_file *by_id; /* Oldest first. */
    struct home_file *by_key;
    struct home_file *marked; /* In the order in which they were marked. */
    struct home_disk *file_systems;
    struct flush_queue *queue;
    double discarded_at; /* When a file was last deleted before it reached the disk. */
    char *diversion;     /* The explanation of the last flush that went beside its file. */
    bool has_told_diversion;
};
