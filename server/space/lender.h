/* Lends chunks of this server's tiers to other servers, and stores what they send. It knows nothing of their
 * files. A storage server lends all that it has, and any other at most half of each tier. The last log is
 * never lent, and no borrower waits for a flush. server/member/loans.h is the other side. */
#pragma once

#include "server/runtime/request.h"

void lender_start(struct server *server);
uint64_t lender_bytes(const struct server *server);

HANDLER(borrow);
HANDLER(parcel);
HANDLER(read_lent);
HANDLER(give_back);
