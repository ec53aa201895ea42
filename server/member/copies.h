/* Sends this node's writes to the partner as they are drained, and has their copies freed once the disk has
 * them. Only recovery needs a copy; a storage server also flushes from it. */
#pragma once

#include "metadata/extent_map.h"
#include "server/member/member.h"
#include "store/record.h"

struct copy_totals {
    uint64_t sent; /* Both are bytes. */
    uint64_t held;
};

void copies_start(struct server *server);
struct copy_totals copies_totals(const struct server *server);

/* Takes a write that has just entered the member's index. Its chunk stays pinned until it has been sent. */
void copies_add(struct member *member, const struct record *write);

/* Whether chunks will soon be unpinned. */
bool copies_are_under_way(const struct server *server);

/* `copies_erase` frees the copies in `range` with a stamp of at most `through`, and `copies_end` frees all.
 * The catalog must say first why they can go. */
void copies_erase(struct member *member, struct range range, uint64_t through);
void copies_end(struct member *member);

/* Visits a piece of the member's own extents in parts, with the addresses of their copies where those are
 * known to have the same bytes. Does not wait. */
int copies_walk(struct member *member, const struct extent *piece, extent_visitor visit, void *arg);

/* Carries out the order `secure`, once the rings have been drained. Waits. */
int copies_secure(struct member *member);
