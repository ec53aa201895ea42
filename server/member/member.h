/* A member is one server's part of a file: its extents, its descriptor, and the count of its node's handles.
 * It is made and dropped on the orders of the file's home. This is the table of members.
 *
 * A pointer to a member is good until the task next waits, or for as long as it has a pin or a handle. */
#pragma once

#include "common/file_key.h"
#include "common/range.h"
#include "server/runtime/server.h"

struct member;

/* A member as it is at one moment. */
struct member_facts {
    uint64_t id;
    uint64_t logged_as; /* The id in the records of its bytes. */
    const struct file_key *key;
    const char *path;
    uint64_t size;
    uint64_t dirty; /* 0 unless the file is marked. */
    uint64_t bytes[TIER_COUNT];
    uint64_t overflow; /* Its bytes on a storage server. */
    uint64_t flushed;  /* The disk has every write through this stamp. */
    bool is_solo;
    bool is_copied;
    /* While no rank may begin to write here, lookups stay right for as long as these two stay the same. */
    bool admits_writers;
    uint64_t epoch;
    uint64_t invalidations;
};

void members_start(struct server *server);

struct member *member_find(const struct server *server, uint64_t id);
struct member_facts member_facts(const struct member *member);

/* Steps through the members in the order in which they were made. Give NULL for the first; NULL comes after
 * the last. */
struct member *member_next(const struct server *server, const struct member *member);
size_t member_count(const struct server *server);

/* A member is not dropped while it has pins. */
void member_pin(struct member *member);
void member_unpin(struct member *member);

/* Tells this node's readers that their lookups are out of date. */
void member_invalidate(struct member *member);

/* Whether that server, which may be NO_SERVER, could write bytes to the file in a recovery. */
bool member_is_reached_by(const struct member *member, int rank);

/* Returns the bytes that the member holds in all tiers, in its backlog and as overflow. */
uint64_t member_bytes(const struct member *member);

/* Explains why its bytes in `range` could not be read from the logs, and returns the error. */
int member_explain_unread(const struct member *member, struct range range, int error);

/* These are for the handlers of orders. `member_remove` waits until the member has no pins, and leaves it to
 * the caller to free. */
struct member *member_add(struct server *server, uint64_t id, const struct file_key *key);
void member_remove(struct member *member);
