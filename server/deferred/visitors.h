/* A visitor is a process of this node that uses deferred folders. It has handles of drafts, and pins. */
#pragma once

#include "server/deferred/private.h"

struct visitor *visitor_of(const struct request *request);

/* Comes at once after the holder has counted the open, so that word of the draft's arrival finds the handle.
 */
uint64_t visitor_add_handle(struct visitor *visitor, struct tree *tree, struct draft_place place, bool writes,
                            enum file_kind kind);

/* The name is unpinned when the process sends `pin` back, or ends. */
void visitor_add_pin(struct visitor *visitor, uint64_t pin, struct tree *tree, const struct name *name);

/* Does nothing for a pin of 0. */
void visitor_drop_pin(struct visitor *visitor, uint64_t pin, bool is_gone);

/* Notes that the process has changed a draft that server `holder` has, for `visitor_await`. */
void visitor_note_change(struct visitor *visitor, struct tree *tree, int holder);

/* Waits for the drafts that the process has changed, as `drafts_await` does, and then releases their trees.
 */
int visitor_await(struct server *server, const struct session *session, double patience);

/* Closes its handles, and drops its pins. `closes` is as in the message `depart`. Waits. */
void visitor_end(struct server *server, const struct session *session, unsigned closes, bool has_departed);

HANDLER(unpin);
HANDLER(draft_call);
HANDLER(draft_arrived);
