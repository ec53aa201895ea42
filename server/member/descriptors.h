/* A member holds a descriptor of the real file from its first writer's open until the mark comes off. So the
 * flush reaches the file whatever becomes of its name or its permissions. */
#pragma once

#include "server/member/member.h"

/* A descriptor that an open has brought, while that open is on its way through the file's home. */
struct offer {
    uint64_t token;
    int *fd; /* Set to -1 by whoever takes it. */
    uint64_t lane;
    struct disk_state disk; /* As the opener saw it. */
    struct offer *prev, *next;
};

/* `limit` is how many members may hold one. */
void descriptors_start(struct server *server, size_t limit);

/* `offer_make` fills in the token. */
void offer_make(struct server *server, struct offer *offer);
void offer_withdraw(struct server *server, struct offer *offer);
struct offer *offer_find(const struct server *server, uint64_t token);

/* If descriptors have run out, this has the oldest files flushed, in any mode, and waits. It prefers those in
 * `lane`, which the caller needs anyway. `path` is for the explanation. */
int descriptors_make_room(struct server *server, uint64_t lane, const char *path);

/* Takes `*fd`, unless the member has one. */
void member_hold(struct member *member, int *fd, uint64_t lane);

/* For a server where no rank has opened the file. Fails if its path leads to another file here. Waits. */
int member_hold_by_path(struct member *member);

/* Returns the member's descriptor, for the caller to close; or -1. */
int member_let_go(struct member *member);

/* Steps through the members that hold a descriptor, oldest first. Give NULL for the first; NULL comes after
 * the last. */
struct member *member_next_holding(const struct server *server, const struct member *member);

/* Returns the path of the member that took a descriptor last, or NULL if none holds one. */
const char *descriptors_newest_path(const struct server *server);
