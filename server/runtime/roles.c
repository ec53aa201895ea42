#include "server/runtime/roles.h"

#include "common/fatal.h"
#include "common/file_key.h"
#include "server/runtime/peers.h"

struct roles {
    int count;
    struct role of[];
};

struct host {
    int *ranks;
    size_t count;
    UT_hash_handle hh;
};

/* Hosts in the order of their first servers. */
struct circle {
    struct host **hosts;
    size_t count;
};

static int server_at(const struct circle *circle, size_t host, size_t nth)
{
    const struct host *chosen = circle->hosts[host % circle->count];

    return chosen->ranks[nth % chosen->count];
}

static void assign_compute(struct role *roles, const struct circle *compute, const struct circle *storage)
{
    size_t dealt = 0;

    for (size_t host = 0; host < compute->count; host++) {
        for (size_t nth = 0; nth < compute->hosts[host]->count; nth++, dealt++) {
            struct role *role = &roles[server_at(compute, host, nth)];

            if (storage->count > 0)
                role->partner = role->storage = server_at(storage, dealt, dealt / storage->count);
            else if (compute->count > 1)
                role->partner = server_at(compute, host + 1, nth);
            if (storage->count > 1)
                role->second_storage = server_at(storage, dealt + 1, dealt / storage->count);
        }
    }
}

static void assign_storage(struct role *roles, const struct circle *compute, const struct circle *storage)
{
    const struct circle *partners = storage->count > 1 ? storage : compute;

    for (size_t host = 0; partners->count > 0 && host < storage->count; host++) {
        for (size_t nth = 0; nth < storage->hosts[host]->count; nth++)
            roles[server_at(storage, host, nth)].partner = server_at(partners, host + 1, nth);
    }
}

void roles_assign(struct role *roles, int count)
{
    struct host *hosts = must_have(calloc((size_t)count, sizeof *hosts));
    struct host *by_name = NULL;
    struct circle circles[2] = {{0}, {0}};

    for (int rank = 0; rank < count; rank++) {
        struct role *role = &roles[rank];
        struct host *host;

        HASH_FIND_STR(by_name, role->host, host);
        role->is_first_on_host = !host;
        role->partner = role->storage = role->second_storage = NO_SERVER;
        if (!host) {
            host = &hosts[rank];
            HASH_ADD_KEYPTR(hh, by_name, role->host, strlen(role->host), host);
            /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
            APPEND(circles[role->is_storage].hosts, circles[role->is_storage].count, host);
        }
        APPEND(host->ranks, host->count, rank);
    }
    assign_compute(roles, &circles[false], &circles[true]);
    assign_storage(roles, &circles[false], &circles[true]);
    HASH_CLEAR(hh, by_name);
    for (int rank = 0; rank < count; rank++)
        free(hosts[rank].ranks);
    free(hosts);
    free(circles[false].hosts);
    free(circles[true].hosts);
}

void roles_start(struct server *server)
{
    const char *patterns = server->settings.storage_hosts;
    struct role mine = {.machine = machine_id(),
                        .is_storage = pattern_list_matches_host(patterns, server->host)};

    memcpy(mine.host, server->host, sizeof mine.host);
    server->roles = must_have(malloc(sizeof(struct roles) + (size_t)server->count * sizeof mine));
    server->roles->count = server->count;
    peers_share(server, &mine, sizeof mine, server->roles->of);
    roles_assign(server->roles->of, server->count);
    if (server->rank == 0 && *patterns && !mine.is_storage && own_role(server)->storage == NO_SERVER)
        log_warning(
            "no server runs on a host that UNIVISTOR_STORAGE_HOSTS names (%s), so there is no storage node.\n"
            "           The launcher has to start a server there too.",
            patterns);
}

const struct role *role_of(const struct server *server, int rank)
{
    INVARIANT(rank >= 0 && rank < server->roles->count);
    return &server->roles->of[rank];
}

bool role_reaches_file(const struct server *server, int opener, int rank, bool is_private)
{
    const uint64_t machine = role_of(server, opener)->machine;

    return rank != NO_SERVER && (!is_private || (machine != 0 && machine == role_of(server, rank)->machine));
}
