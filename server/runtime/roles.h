/* Which servers are storage servers, and who keeps bytes for whom. Every server works out the same roles. */
#pragma once

#include "server/runtime/server.h"

#define NO_SERVER (-1)

/* The first three fields are given, and `roles_assign` fills in the rest. */
struct role {
    char host[HOST_NAME_MAX + 1];
    uint64_t machine;
    bool is_storage;
    bool is_first_on_host;
    int partner;        /* Keeps its copies. Never on the same host. */
    int storage;        /* Takes its overflow and does its flush. A storage server has none. */
    int second_storage; /* Takes the overflow of files that have a copy. Never on the partner's host. */
};

/* Pure. Partners are storage servers where there are any, and the load is spread evenly over the hosts. */
void roles_assign(struct role *roles, int count);

/* All servers call this together, to learn each other's roles. */
void roles_start(struct server *server);

const struct role *role_of(const struct server *server, int rank);

/* Whether server `rank`, which may be NO_SERVER, can be expected to see a file that `opener` sees. */
bool role_reaches_file(const struct server *server, int opener, int rank, bool is_private);

static inline const struct role *own_role(const struct server *server)
{
    return role_of(server, server->rank);
}
