/* One action of a holder on one of its drafts, and the steps that the actions have in common. */
#pragma once

#include "server/deferred/private.h"

/* The draft may go while the task waits, so `draft` has to be found again after each wait. */
struct act {
    struct request *request;
    struct server *server;
    struct tree *tree;
    struct draft_place place;
    const struct draft_terms *terms;
    struct draft *draft;
};

/* Each sets `act->draft`, and gives -ERR_MADE_REAL if the draft has gone. If it is not idle, the second gives
 * -ERR_NEEDS_REAL, and the third waits until it is. */
int act_find_again(struct act *act);
int act_find_idle(struct act *act);
int act_await_idle(struct act *act);

/* Also wakes the tasks that wait for a change of the tree's drafts. */
void act_set_state(struct act *act, enum draft_state state);

/* Sets the draft's modification and change times to now. */
void act_touch(const struct act *act);

/* Makes the reply: the draft's status, and those of its bytes that lie in the range. */
struct draft_reply *act_reply_with_bytes(const struct act *act, uint64_t offset, uint64_t length);

/* The same without bytes. Returns 0. */
int act_reply_with_status(const struct act *act);

/* Comes before a closed version is replaced, deleted or changed, and may wait. Fails as `act_find_idle` does,
 * and with -ERR_NEEDS_REAL if a round is owed that version. */
int act_begin_retiring(struct act *act);

/* Takes the closed version off the list of those that are due for a flush, if it is on it. */
void act_retire(const struct act *act);
