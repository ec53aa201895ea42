/* What the files of server/deferred/ share. A pointer to a folder or a draft lasts only until the next wait.
 */
#pragma once

#include "common/fatal.h"
#include "metadata/name_store.h"
#include "server/home/round_guest.h"
#include "server/runtime/request.h"
#include "server/runtime/task.h"
#include "store/slabs.h"

#include <dirent.h>

struct folder {
    struct folder_facts facts;
    struct folder *parent;
    struct folder *children;
    struct folder *prev, *next;
    char *key; /* The bytes of its `struct name`, and a zero. */

    struct draft *drafts; /* The drafts in it that this server holds. */
    uint64_t behind;      /* Those of them that are not scratch. */
    unsigned locks;       /* How many names in it are locked at this server's shard. */
    unsigned drains;
    bool is_shut;
    UT_hash_handle hh, by_name;
};

enum draft_state {
    DRAFT_IDLE,
    DRAFT_GRANTED, /* See `struct granted_head`. Its size is not counted meanwhile. */
    DRAFT_RESERVED,
    DRAFT_BEING_WRITTEN, /* It can be read, but not changed. */
    DRAFT_LEAVING,       /* The real file is there, and those who have the draft open are being told. */
    DRAFT_HANDING_OVER,
};

struct openers {
    uint16_t *servers; /* One for each open. */
    size_t count;
    unsigned writers;
    bool is_creators; /* Its creator is the only writer that it has had. */
    bool has_lost_writer;
    bool is_rewritten;
    bool is_synced;
};

/* A draft file. The struct itself lies in the DRAM log, in the slot that holds its head. */
struct draft {
    struct draft_head head;
    union {
        _Atomic uint64_t grant;
        double closed_at;
    };
    struct folder *folder;   /* NULL once it is deleted. */
    struct openers *openers; /* NULL unless it is open. */
    struct draft *prev, *next;
    struct draft *due_prev, *due_next;
    uint8_t state;
    bool is_owed;
    bool has_failed;
};

_Static_assert(sizeof(struct draft) <= HEAD_SLOT_BYTES, "a draft fits its slot");

/* One deferred folder, and all below it. */
struct tree {
    struct server *server;
    uint32_t number;
    char *path;
    uint64_t system;
    uint64_t device;
    enum coherence coherence;

    /* folders.c */
    struct folder *root; /* NULL while the cache holds none of its names. */
    struct folder *by_id, *by_name;
    struct waiters folders_changed;
    struct catalog journal;
    uint64_t journal_limit;

    /* names.c */
    struct name_store *store;
    struct name_guard *guards;

    /* drafts.c */
    struct draft *due; /* Closed, and to be flushed unasked. Oldest first. */
    uint64_t count, behind, manual, dirty_bytes;
    struct waiters drafts_changed;
    double changed_at;

    /* flusher.c and rounds.c */
    bool is_flusher_running;
    bool has_due_folders;
    unsigned flushes;
    unsigned hurries;
    char *failure;
    struct round_guest guest;
    double cut_at, rewritten_at;
    uint64_t successors;
    unsigned rewrites;

    /* subtrees.c */
    bool has_asked_for_release;
    bool is_release_wanted;
    bool is_releasing;
    double released_at;
    struct mutex releasing;
    bool has_warned;
};

/* A scratch file or folder that had to be made real, and is removed when the servers stop. */
struct temporary {
    char *path;
    uint64_t inode; /* 0 for a folder. */
    uint64_t birth;
    uint64_t lane;
};

struct deferral {
    struct tree trees[MOST_DEFERRED];
    uint32_t tree_count;
    struct slabs *slabs;
    char *memory;
    struct arrival_note *arrivals; /* The inodes of some of the latest drafts that were made real. */
    struct visitor *visitors;
    unsigned closing; /* How many handles are being closed. A flush waits for them. */
    struct temporary *temporaries;
    size_t temporary_count;
    char *diversion;
    bool has_told_diversion;
    /* The size of the draft that was closed last. The next one gets that much room at once. */
    uint64_t last_size;
    uint64_t made;
    uint64_t made_real;
};
