/* How an open of a draft begins at its holder, and how it ends: with a close, or with a hand-over. */
#pragma once

#include "server/deferred/act_steps.h"

/* Adds an open from that server, with the flags of `open`, and checks nothing. */
void draft_add_opener(struct server *server, struct draft *draft, int from, int flags);

/* These serve DRAFT_OPEN and DRAFT_CLOSE. */
int act_open(struct act *act);
int act_close(struct act *act);

/* Begins to turn a draft that its only writer has outgrown into an ordinary cached file, with no flush. Makes
 * an empty real file, and replies with the bytes. Returns false if it cannot. */
bool act_begin_hand_over(struct act *act);

/* Serves DRAFT_HANDED_OVER: removes the draft, or if the writer has failed, the real file. */
int act_end_hand_over(struct act *act);
