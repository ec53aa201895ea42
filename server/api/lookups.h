/* Tells a reader where a file's bytes are. */
#pragma once

#include "server/member/member.h"
#include "server/runtime/request.h"

/* Makes the reply: the bytes `before`, a lookup_reply and the extents. Waits. */
int reply_with_lookup(struct request *request, struct member *member, struct range range, size_t limit,
                      const void *before, size_t before_length);

HANDLER(lookup);
