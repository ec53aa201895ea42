/* What the files of server/home/ share. A file's home knows who has it open and whether the disk is behind,
 * and orders all that changes that: opens, resizes, flushes and its end. It holds none of the bytes. */
#pragma once

#include "common/fatal.h"
#include "flush/coordinator.h"
#include "flush/queue.h"
#include "server/home/homes.h"
#include "server/home/states.h"
#include "server/runtime/orders.h"
#include "server/runtime/task.h"

#define SIZE_UNKNOWN UINT64_MAX
#define KNOWN_FILES_BITS (1 << 23)

/* One open, by all the ranks of a communicator. */
struct home_open {
    uint64_t id;
    struct open_terms terms;
    int64_t pointer;
    uint64_t lock_holder; /* The session that has the lock of atomic mode, or 0. */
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

/* This home's part in the rounds of one file system. Times are 0, or -INFINITY, until the thing happens. */
struct home_rounds {
    struct server *server;
    uint64_t system;
    struct home_rounds *next;
    struct waiters changed;
    struct round_guest *guests;

    /* These are the numbers of the last round that was cut, the last that is over, the last that has landed,
     * and the last that recovery would know to have landed. */
    uint64_t cut, ended, landed, noted;
    double cut_at;
    unsigned owed;   /* How many files and guests the running round waits for here. */
    bool is_failing; /* The running round cannot land. */
    bool has_failed; /* No round has landed since one failed. */
    bool is_holding; /* A cut may be coming, so no version may be retired. */
    bool is_telling_of_space;

    /* These tell what has happened since the last cut. */
    bool is_changed;
    unsigned successors;
    double spared_at;
    bool has_lost_patience; /* Spares have waited too long for the next cut. */
    bool is_watching_for_cut;

    /* What programs do. */
    unsigned busy;
    double began_at, ended_at, closed_at, killed_at;
    double stirred_at, warned_at; /* When the cutter was last told. */
    struct home_file *rewriting;  /* Oldest first. */

    /* lag.c */
    /* The files that are behind, oldest first. The index says whether their flush is due. */
    struct home_file *behind[2];
    double skipped_since, cut_skipped_since;
    double late_at;

    /* waiting.c */
    unsigned flushes; /* How many flushes are running. */
    struct watcher *watchers;
    bool is_watching_progress;
    double lag_free_at; /* All that was closed before this is on disk. */
};

/* A version that goes, or has gone, to a hidden file: see spare.h. */
struct home_spare {
    uint64_t id;
    size_t member_count; /* They are the first of the file's. */
    struct flush_holder *holders;
    size_t holder_count;
    uint64_t size;
    uint64_t base;
    struct file_time time;
    struct kept_terms terms;
    bool is_current; /* The file still has this version. If not, the running round is owed the spare. */
    bool is_written;
};

struct home_file {
    struct server *server;
    uint64_t id;
    struct file_key key;
    struct traits traits;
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
    bool is_demoted;
    uint64_t append_holder; /* The session that has APPEND_LOCK, or 0. */
    struct home_open *opens;
    uint64_t epoch; /* Rises before anyone may change the file. */
    uint64_t size;  /* The size as far as the cache has it; SIZE_UNKNOWN while it can change. */
    double closed_at;
    /* While the file is not marked, the cached bytes are good for this state of the disk's copy. */
    struct disk_state disk;
    enum authorship authorship;

    /* From the terms of its opens. */
    enum flush_mode mode;
    struct stripe_hints wanted_stripes;
    bool is_laminated;
    bool is_coupled;
    bool wants_copy;
    bool was_read; /* It has had a reader since it was last opened for writing. */

    struct home_disk *file_system;
    struct flush_entry *flush;
    /* Members that need its flush for room. They do not keep it from being cancelled. */
    unsigned room_waiters;
    struct flush_progress progress;
    uint64_t resized_at;    /* The stamp of its last truncation. */
    uint64_t covered_epoch; /* While the file has this epoch, the running flush has all its writes. */
    uint64_t size_before_flush;
    struct stripe_hints stripes;

    /* These hold while the file is marked. */
    uint64_t base;         /* The disk has, up to here, the bytes that are not dirty. */
    uint64_t disk_limit;   /* A truncation has yet to cut the disk here. */
    struct file_time time; /* It is valid while `size` is known. */
    double behind_since;   /* Its oldest close or sync that is not on disk; or 0. */
    double behind_again;   /* The oldest that the running flush does not cover. */
    bool is_listed_due;
    bool is_wanted_open;  /* Its flush is due even if it has writers. */
    bool is_unclosed;     /* The last writer that changed it was killed. */
    bool was_unclosed;    /* It was so before its present writers opened it. */
    bool has_lost_writer; /* One of its present writers was killed. */
    bool is_untouched;    /* No writer has changed it since it was marked. */

    /* Its place in the rounds. */
    struct home_rounds *rounds;
    uint64_t version_round; /* The first round whose cut can take its last version. */
    bool is_successor;
    bool is_owed;      /* The running round waits for that version, or for its spare. */
    bool is_rewritten; /* An earlier version has been part of a checkpoint since it was marked. */
    bool is_kept_in_place;
    bool skips_spare;
    struct kept_terms kept; /* The terms of the version that is kept in place. */
    uint64_t previous_size;
    double rewritten_at; /* 0 unless it is among those that are being rewritten. */
    double doomed_at;
    struct home_spare *spare;
    struct home_spare *running_spare;

    struct home_file *marked_prev, *marked_next;
    struct home_file *behind_prev, *behind_next;
    struct home_file *rewriting_prev, *rewriting_next;
    UT_hash_handle hh;
    UT_hash_handle by_key;
};

struct homes {
    struct home_file *by_id; /* Oldest first. */
    struct home_file *by_key;
    struct home_file *marked; /* In the order in which they were marked. */
    struct home_disk *file_systems;
    struct demotion *demotions;
    struct flush_queue *queue;
    struct home_rounds *rounds;
    struct lag_totals totals;
    void (*review)(struct home_file *file); /* See life.h. */
    char *diversion;                        /* The explanation of the last flush that went beside its file. */
    bool has_told_diversion;
    uint64_t uncopied; /* The closes and syncs that have waited for the disk, for want of a copy. */
    uint8_t known_files[KNOWN_FILES_BITS / 8];
};
