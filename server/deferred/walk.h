/* One call of a program on a path, and the way from the path to the name at its end.
 *
 * A call is made in attempts. One that lacks something on the disk lets go of its locks, sees to that, and
 * returns ATTEMPT_AGAIN. */
#pragma once

#include "server/deferred/private.h"

/* What an attempt returns, unless that is an error of the cache's own. */
enum attempt {
    ATTEMPT_SERVED = NAME_SERVED,
    ATTEMPT_ON_DISK = NAME_ON_DISK,
    ATTEMPT_UNRESOLVED = NAME_UNRESOLVED,
    ATTEMPT_AGAIN,
    ATTEMPT_GO_ON,
};

struct name_call {
    struct request *request;
    struct visitor *visitor;
    const struct name_terms *terms;
    struct tree *tree;
    struct name_reply reply;
    double began;
    uint64_t drained; /* The folder that it has had drained, or 0. */
};

/* A name that the call has locked, or is about to. */
struct spot {
    struct name name;
    struct name_entry entry;
    bool is_locked;
};

/* Has the program's call fail with this positive errno. Returns ATTEMPT_SERVED. */
int call_refuse(struct name_call *call, int error);

/* Sleeps for a moment, to let other calls get on. Returns ATTEMPT_AGAIN. */
int call_pause(void);

/* Follows a path in the tree to its last folder. With `adopts`, real folders on the way come into the table.
 * Waits. */
int call_walk(struct name_call *call, const char *path, bool adopts, struct spot *spot);

/* Locks the name, and fills in its entry. Returns ATTEMPT_GO_ON, or ATTEMPT_AGAIN without the lock. Waits. */
int spot_lock(struct name_call *call, struct spot *spot);
void spot_unlock(const struct name_call *call, struct spot *spot, enum entry_change change,
                 struct draft_place place);

/* Does nothing if it is not locked. */
void spot_leave(const struct name_call *call, struct spot *spot);

/* Unlocks the name, and leaves it to the disk until the program says how its call went. Returns
 * ATTEMPT_ON_DISK. */
int spot_pin(struct name_call *call, struct spot *spot);

/* Whether the call makes its name if there is none. */
bool call_creates(const struct name_call *call);

/* If what the call writes needs a mark that the tree lacks, unlocks the spot, marks the tree and returns
 * true. Waits. */
bool call_marks_tree(struct name_call *call, struct spot *spot);

/* Whether new drafts may be made in the folder. */
bool call_may_draft(const struct name_call *call, const struct folder *folder);

/* Sends an action to the server that holds the draft. `status` may be NULL. Waits. */
int call_holder(const struct name_call *call, struct draft_place place, struct draft_terms terms,
                const char *text, struct draft_status *status);
