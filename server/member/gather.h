/* Puts one block of a flush together, from this server's logs and from other servers. */
#pragma once

#include "flush/block.h"
#include "flush/terms.h"
#include "server/member/member.h"

/* The `gather` of flush/writer.h, for the bytes whose stamps the terms name, whoever holds them. After
 * -ERR_DAMAGED, `damage` says where. Waits. */
int gather_block(struct member *member, const struct share_terms *terms, struct range range,
                 struct flush_block *block, struct range *damage);

/* Lets go of the chunks from which the block was to be written. */
void gather_release(struct server *server, const struct flush_block *block);
