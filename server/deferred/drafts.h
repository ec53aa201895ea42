/* The drafts that this server holds: those that its own clients have created. Only the calls that say so
 * wait. */
#pragma once

#include "server/deferred/private.h"

/* Returns the address of a slot of at least `size` bytes, or NO_SLOT if there is no room. Drafts take at most
 * half of the DRAM log. Waits. */
uint64_t slot_take(struct server *server, uint64_t size);

/* Does nothing for NO_SLOT. */
void slot_give_back(struct server *server, uint64_t address);

/* Whether drafts use more than half of the room that they may take. */
bool drafts_are_crowded(const struct server *server);

/* NULL if it has been made real, or deleted and closed. */
struct draft *draft_find(const struct server *server, struct draft_place place);
struct draft_place draft_place_of(const struct server *server, const struct draft *draft);

static inline struct tree *draft_tree(const struct server *server, const struct draft *draft)
{
    return &server->deferral->trees[draft->head.tree];
}

char *draft_bytes(const struct server *server, const struct draft *draft);
struct draft_status draft_status(const struct draft *draft);

/* Gives the path that the real file will have. A deleted draft gets a hidden name in the deferred folder. */
int draft_path(const struct server *server, const struct draft *draft, char path[PATH_MAX]);

/* Makes an empty draft, with the permissions, the group and the flush mode of `head`. The caller has the
 * name's lock. NULL if there is no room. Waits. */
struct draft *draft_make(struct tree *tree, const struct name *name, struct draft_head head);

/* The first stores a name in a slot, and returns its address or NO_SLOT. It waits. The second gives a draft
 * that name, or with NO_SLOT leaves it without one. */
uint64_t draft_name_make(struct server *server, const struct name *name);
void draft_set_name(struct server *server, struct draft *draft, uint64_t name);

/* Lets the draft's creator append without a message, if that is its only writer. The draft has to be idle. */
void draft_grant(struct server *server, struct draft *draft);

/* Whether the draft is in DRAFT_IDLE. First takes back a grant, unless the creator is in the middle of a
 * write. With `is_writer_gone`, it takes the grant back in any case. */
bool draft_is_idle(struct server *server, struct draft *draft, bool is_writer_gone);

/* Waits until its state may have changed. */
void draft_await_change(struct server *server, const struct draft *draft);

/* Moves its bytes to this slot, and gives the old one back. */
void draft_move_bytes(struct server *server, struct draft *draft, uint64_t slot);

void draft_set_size(struct server *server, struct draft *draft, uint64_t size);
void draft_set_flush(struct server *server, struct draft *draft, enum flush_mode flush);

/* Puts it last among those that are due, or takes it off that list. */
void draft_set_due(struct server *server, struct draft *draft, bool is_due);

/* Stops counting the draft as being rewritten, since its last writer has closed it or it is no longer a
 * draft. */
void draft_end_rewriting(struct server *server, struct draft *draft);

void draft_remove(struct server *server, struct draft *draft);

/* Asks for a check, soon, of whether the tree still needs its mark and its names. See `tree_release`. */
void tree_ask_for_release(struct tree *tree);
