/* Which process has which ring of the control segment. */
#pragma once

#include "server/runtime/server.h"

struct session;

struct ring_user {
    struct session *session;
    unsigned write_handles;
    double sealed_at; /* When it last filled a chunk. */
    bool has_left;    /* The process has gone, so its requests need not wait for room. */
};

void rings_start(struct server *server);

/* Returns the ring's number, or an explained error. */
int rings_take(struct server *server, struct session *session);

/* The process has gone, and its ring has been drained. Seals the chunks that it still had. */
void rings_give_back(struct server *server, uint32_t ring);

/* No ring from this number on has a user. */
uint32_t rings_end(const struct server *server);

/* NULL if the ring is free. */
struct ring_user *rings_user(const struct server *server, uint32_t ring);
