/* A handle is one process's open file. */
#pragma once

#include "server/member/member.h"
#include "server/runtime/request.h"

void handles_start(struct server *server);

/* `open` is the home's id for the open if this process leads it, and else 0. */
int handle_add(struct session *session, struct member *member, const struct open_terms *terms, uint64_t open,
               uint64_t *id);

/* The member behind a handle of the request's own process; or NULL. */
struct member *handle_member(const struct request *request, uint64_t id);

/* Closes all that the process has open, as never closed. Waits. */
void handles_abandon(struct session *session);

/* Frees the locks of atomic mode that the process holds. */
void handles_unlock(const struct session *session);

/* Counts the opens and closes that are on their way through a home. `change` is 1 or -1. */
void handles_count_in_transit(struct server *server, int change);

/* For a server that is stopping: abandons all handles, and waits until no open or close is on its way. */
void handles_end_all(struct server *server);

HANDLER(close);
HANDLER(delegation_return);
