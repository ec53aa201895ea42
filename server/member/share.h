/* One server's share of a flush: the host of flush/writer.h. */
#pragma once

#include "flush/terms.h"
#include "server/member/member.h"

struct share_totals {
    uint64_t bytes;
    double seconds; /* During which a share was being written. */
};

void shares_start(struct server *server);
struct share_totals shares_totals(const struct server *server);

/* A number that rises whenever that file system answers a flush. */
uint64_t shares_progress(const struct server *server, uint64_t system);
void shares_count_progress(struct server *server, uint64_t system);

/* These are for bytes that are flushed outside any share. `shares_keep_pace` waits until the limit on the
 * flush rate allows them. */
void shares_keep_pace(struct server *server, uint64_t bytes);
void shares_count_flushed(struct server *server, uint64_t bytes);

/* Both wait. `holders` is the tail of the order. `share_write_body` syncs the file, and only the primary
 * calls `share_write_end`. */
int share_write_body(struct member *member, const struct share_terms *terms, const uint16_t *holders,
                     int file, struct range *damage);
int share_write_end(struct member *member, const struct share_terms *terms, const uint16_t *holders,
                    int target, struct range *damage);

/* These may come before the share of that attempt has begun. */
void share_cancel(struct member *member, uint64_t attempt);
void share_hurry(struct member *member, uint64_t attempt);
