/* Carries writes from this server's logs to a chunk that it has borrowed. Each piece gets a checksum before
 * it leaves, which the lender checks and stores. Bytes that lie back to back in DRAM are sent from where they
 * are. */
#pragma once

#include "server/member/loans.h"
#include "store/record.h"

struct parcel {
    struct server *server;
    struct loan loan;
    uint64_t bytes;
    struct record *pieces; /* With their addresses in this server's logs. */
    size_t count;
    bool is_scattered; /* They are not one stretch of DRAM. */
};

/* -ERR_TIER_FULL if the lender has no room; else `parcel_end` has to follow. Waits. */
int parcel_begin(struct server *server, int lender, struct parcel *parcel);

/* Adds from the front of a write, of which `*done` bytes were added before, and adds to `*done`. Returns
 * whether all of it is in. Its chunk must stay pinned until the parcel has been sent. */
bool parcel_add(struct parcel *parcel, const struct record *write, uint64_t *done);

/* Waits until the lender has stored it. Its pieces then lie back to back from `parcel_address` on. */
int parcel_send(struct parcel *parcel);

static inline uint64_t parcel_address(const struct parcel *parcel)
{
    return parcel->loan.address + parcel->loan.used;
}

/* `error` is that of the sending. What has not been retained by now may be given back. */
void parcel_end(struct parcel *parcel, int error);
