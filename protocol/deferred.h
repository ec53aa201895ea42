/* The contents of the messages about deferred folders, which docs/architecture.md describes. A draft is a
 * file or a folder that exists in the cache alone, until it is made real. */
#pragma once

#include "common/range.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* What a program wants of a path. */
enum name_verb {
    NAME_LOOK,
    NAME_OPEN, /* `flags` are those of `open`. */
    NAME_MAKE_FOLDER,
    NAME_REMOVE_FILE,
    NAME_REMOVE_FOLDER,
    NAME_RENAME, /* `flags` are those of `renameat2`. If it is left to the disk, both ends need a NAME_TAKE.
                  */
    NAME_SET_MODE,
    NAME_SET_TIMES,
    NAME_LIST, /* The reply has the drafts in the folder, even if the disk has the rest. */

    /* These prepare a call to the file system. */
    NAME_USE,       /* Makes it real. */
    NAME_USE_ALL,   /* The same for all that is below it too. */
    NAME_AWAIT_ALL, /* The same, but only for what is due. */
    NAME_CHANGE,    /* As NAME_USE_ALL, and the cache forgets what it knew of a folder. */
    NAME_TAKE,      /* The same for a name that is about to go; or with O_CREAT in `flags`, to come. */
    NAME_VERBS
};

/* If a deleted draft is made real while it is still open, it gets a name with this prefix in the deferred
 * folder. */
#define DELETED_PREFIX ".univistor-deleted-"

#define TIME_UNCHANGED INT64_MIN

struct name_terms {
    int64_t atime_ns, mtime_ns;
    uint32_t verb;
    uint32_t flags;
    uint32_t permissions;
    uint32_t umask;
    uint32_t group;
    uint8_t flush;
    uint8_t kind;
    uint8_t may_draft;       /* If this is 0, what the call opens or makes has to be real. */
    uint8_t is_privileged;   /* Permissions do not bind the caller. */
    uint8_t follows;         /* The call follows a symbolic link at the end of the path. */
    uint8_t is_resolved;     /* The paths have no symbolic links. */
    uint8_t wants_folder[2]; /* That path ended in a slash. */
};

enum name_verdict {
    NAME_SERVED,
    NAME_ON_DISK,    /* The caller makes the real call. */
    NAME_UNRESOLVED, /* It has to look for symbolic links first. */
};

struct draft_status {
    uint64_t id;
    uint64_t device; /* That of the deferred folder, on the asker's node. */
    uint64_t size;
    int64_t atime_ns, mtime_ns, ctime_ns;
    uint32_t mode;
    uint32_t group;
    uint32_t links;
};

struct name_reply {
    uint32_t verdict;
    int32_t error;   /* What the call is to return, if it is served. */
    uint64_t handle; /* The handle of a draft that the call has opened; 0 for a folder. */
    /* Unless it is 0, the name is left to the disk until the message `unpin` comes with this. */
    uint64_t pin;
    /* For a draft that the call has created, the address of its head plus 1. See `struct granted_head`. */
    uint64_t head;
    struct draft_status status;
};

/* Lists of names are made of these. */
struct listed_name {
    uint64_t id; /* 0 unless it is a draft. */
    uint8_t type;
    char text[];
};

static inline size_t listed_name_size(const char *text)
{
    return round_up(offsetof(struct listed_name, text) + strlen(text) + 1, 8);
}

/* What is done to one file that is a draft. Each may give -ERR_MADE_REAL or -ERR_NEEDS_REAL. */
enum draft_action {
    DRAFT_LOOK,
    DRAFT_READ,
    DRAFT_WRITE,  /* Tail: the bytes. */
    DRAFT_APPEND, /* The same. */
    DRAFT_RESIZE, /* To `length`. With `flags`, a larger one stays as it is. */
    DRAFT_SET_MODE,
    DRAFT_SET_TIMES,
    DRAFT_SYNC,
    DRAFT_CLOSE, /* To the holder, `flags` are close_flags. */
    /* Reply: its path and a zero, with a descriptor. If the reply says that it is handed over, the real file
     * is empty, and the bytes follow the path. */
    DRAFT_LEAVE,
    DRAFT_HANDED_OVER, /* The caller has the real file open, with all its bytes; or with `flags`, it has
                          failed. */

    /* Only from servers. */
    DRAFT_OPEN,      /* `flags` are those of `open`; `offset` is the opener's flush mode, and `length` its
                        `is_privileged`. */
    DRAFT_MAKE_REAL, /* With `flags`, only if it is due. */
    DRAFT_RESERVE,   /* It is about to be replaced, and stays as it is until the next of these two. */
    DRAFT_RELEASE,
    DRAFT_DELETE,
    DRAFT_RENAME, /* Into the folder `offset`. Tail: the name. */
};

enum close_flag { CLOSE_WRITER = 1, CLOSE_KILLED = 2, CLOSE_GAVE_UP = 4 };

struct draft_terms {
    uint32_t action;
    uint32_t flags;
    uint64_t offset;
    uint64_t length;
    int64_t atime_ns, mtime_ns;
};

struct draft_reply {
    struct draft_status status;
    uint64_t offset; /* Where an append went. */
    uint64_t is_handed_over;
};

/* The server that holds a draft has given it its id. */
struct draft_place {
    uint64_t id;
    uint64_t address;
};

/* What a shard knows of a name. */
enum entry_kind { ENTRY_FREE, ENTRY_UNLISTED, ENTRY_ON_DISK, ENTRY_DRAFT, ENTRY_FOLDER };

struct name_entry {
    struct draft_place place; /* For a folder, only the id is set. */
    uint8_t kind;
    uint8_t type; /* The type of a name on the disk, as `readdir` gives it. */
    bool is_pinned;
};

enum entry_change { ENTRY_KEEP, ENTRY_SET, ENTRY_ERASE, ENTRY_PIN };

/* Every server knows these facts of each folder that is a draft, or that leads to one. */
struct folder_facts {
    uint64_t id;
    uint64_t parent; /* 0 for the deferred folder itself. */
    uint64_t version;
    uint64_t inode; /* It is set only if the folder was a draft. */
    int64_t made_ns;
    uint32_t permissions; /* For a real folder, the owner's bits say what this user may do. */
    uint32_t group;
    int32_t acl_umask; /* What its default ACL takes from new files, in place of the umask; or -1. */
    uint8_t flush;
    bool is_real;
    bool is_listed; /* The shards have all its names. */
    bool is_plain;  /* All below it is left to the disk. */
    bool is_marked;
};

/* Each concerns a folder and all below it. */
enum folder_step {
    FOLDER_DRAIN, /* Makes the files real, and lets no new draft begin until FOLDER_UNDRAIN. */
    FOLDER_UNDRAIN,
    FOLDER_FLUSH,     /* Only makes the files real. */
    FOLDER_FLUSH_DUE, /* The same for those that are due. */
    FOLDER_SHUT,      /* Grants no more locks. Reply: SUBTREE_LOCKED if some are still held. */
    FOLDER_SURVEY,    /* Reply: the other flags. */
    FOLDER_REOPEN,
    FOLDER_FORGET,
};

enum subtree_flag { SUBTREE_LOCKED = 1, SUBTREE_HAS_DRAFTS = 2, SUBTREE_IS_BEHIND = 4, SUBTREE_PINNED = 8 };

/* What a flush of everything and a stop ask of all servers. */
enum deferral_step {
    DEFERRAL_FLUSH_DUE,
    DEFERRAL_FLUSH,
    DEFERRAL_DISCARD,
    DEFERRAL_REMOVE_FILES, /* These two remove the scratch that was made real. */
    DEFERRAL_REMOVE_FOLDERS,
    DEFERRAL_NEW_DIVERSIONS, /* Both fail if a draft has gone beside its name; the first does so once. */
    DEFERRAL_DIVERSIONS,
};
