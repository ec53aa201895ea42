/* A session is one connected process. These calls begin and end sessions, and count what they have done. */
#pragma once

#include "server/runtime/request.h"
#include "store/control.h"

/* What applications have done here, since the server started. */
struct session_totals {
    uint64_t applications;
    uint64_t opens;
    uint64_t read[READ_KINDS];
    uint64_t written[TIER_COUNT];
    uint64_t blocked_ns;
    uint64_t slowest_ns;
};

void sessions_start(struct server *server);
struct session_totals sessions_totals(const struct server *server);
bool sessions_have_applications(const struct server *server);

/* Counts the applications' processes that come through a bridge. */
unsigned sessions_count_remote(const struct server *server);

/* Whether this process is to tell its user that it waits. False if the last to ask was of the same job, so
 * that not every rank says so. */
bool sessions_may_tell(const struct session *session);

/* Each request of the process lies between these two, which keep the session alive meanwhile. */
void session_begin_request(struct session *session);
void session_end_request(struct session *session);

void session_lose_connection(struct session *session);

HANDLER(hello);
HANDLER(enlist);
HANDLER(map);
