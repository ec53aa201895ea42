/* Counts a member's handles. While it has any it has a slot in the control segment, which shows the node's
 * processes its size, its epoch and its leases. */
#pragma once

#include "protocol/orders.h"
#include "server/member/member.h"

void slots_start(struct server *server);

/* Whether a rank may still join an open here. */
bool member_admits(const struct member *member, bool writer);

/* Lets in no more than `admits`. If the member has other handles, it tells the home when those have gone. */
void member_restrict(struct member *member, enum admission admits);

/* `member_add_handle` returns an explained error if there is no slot left. */
int member_add_handle(struct member *member, bool writes);
void member_remove_handle(struct member *member, bool writes);

/* A member of a demoted file takes only readers' handles. See the order `demote`. */
bool member_is_demoted(const struct member *member);
void member_demote(struct member *member, bool is_final);

/* The process with that ring has gone, perhaps in the middle of an append. */
void member_end_append(struct member *member, uint32_t ring);

void member_note_killed_writer(struct member *member);

/* The member must have a handle, since it has no slot otherwise. */
uint32_t member_slot_number(const struct member *member);

/* Copies its epoch, disk limit and flags to its slot, if it has one. */
void member_show(struct member *member);

void member_set_lease(struct member *member, uint64_t range_index, bool held);
