/* The chunks that this server has borrowed from others, for copies and for overflow. The borrower decides
 * what goes where in a chunk, and gives it back when nothing in it is needed. Extents name a place in one by
 * an address from ADDRESS_LOANED on. server/space/lender.h is the other side. */
#pragma once

#include "metadata/extent_map.h"
#include "protocol/wire.h"
#include "server/runtime/server.h"

/* A chunk that is being filled. */
struct loan {
    uint64_t address; /* The address by which this server's extents name its first byte. */
    uint64_t lent_address;
    uint32_t generation;
    int lender;
    uint64_t used;
    uint32_t records;
};

void loans_start(struct server *server);

/* Takes a chunk with room for the caller alone, borrowing one if need be. -ERR_TIER_FULL if the lender has
 * none. Waits. */
int loan_take(struct server *server, int lender, struct loan *loan);

/* The caller has filled it as far as `loan` says. After a failure it takes no more. */
void loan_put_back(struct server *server, const struct loan *loan, bool has_failed);

/* Counts the uses of a chunk: its bytes in extents, and reads that are under way. */
void loan_retain(struct server *server, uint64_t address, uint64_t amount);
void loan_release(struct server *server, uint64_t address, uint64_t amount);

struct lent_span loan_locate(const struct server *server, uint64_t file, const struct extent *piece);

struct lent_read {
    struct lent_span span;
    char *into;
};

/* Reads from the lenders, whoever borrowed the chunks. -ERR_DROPPED if one has been given back. Reorders
 * `reads`, and waits. */
int lent_reads_run(struct server *server, struct lent_read *reads, size_t count);
