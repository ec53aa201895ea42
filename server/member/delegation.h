/* The server's side of store/delegation.h. When a delegation is recalled, each process that holds it gets a
 * handle. So the file is not dropped under a reader that the home never heard of. */
#pragma once

#include "metadata/extent_map.h"
#include "server/member/member.h"

struct session;

void delegations_start(struct server *server, void (*give_handle)(struct session *, struct member *));

/* Offers one if the member is fit for that, as the copy of the disk in this state. `first` is the first piece
 * of the file in the member's index. */
void member_offer_delegation(struct member *member, const struct disk_state *disk,
                             const struct extent *first);

/* Comes before the file changes, and before its bytes are freed. */
void member_recall_delegation(struct member *member);
