/* The server's side of store/delegation.h. When a delegation is recalled, each process that holds it gets a
 * handle. So the file is not dropped under a reader that the home never heard of. */
#pragma once

#include "metadata/extent_map.h"
#include "server/member/member.h"

struct session;

void delegations_start(struct server *server, void (*give_handle)(struct session *, struct member *));

/* `whole` is all of the file, in DRAM. The time is as in `struct delegated_file`. */
void member_offer_delegation(struct member *member, const struct extent *whole, int64_t mtime_ns);

/* Call this before the file changes, and before its bytes are freed. */
void member_recall_delegation(struct member *member);
