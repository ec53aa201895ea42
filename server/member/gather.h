/* Puts one block of a flush together, from this server's logs and from other servers. */
#pragma once

#include "flush/block.h"
#include "server/member/member.h"

/* The `gather` of flush/writer.h, for the bytes that are newer than `stamp`, whoever holds them. After
 * -ERR_DAMAGED, `damage` says where. Waits. */
int gather_block(struct member *member, uint64_t stamp, struct range range, struct flush_block *block,
                 struct range *damage);
