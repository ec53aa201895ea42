#include "server/member/rings.h"

#include "common/fatal.h"
#include "server/member/logs.h"

struct rings {
    uint32_t end; /* A copy of the control segment's, which any process could overwrite. */
    struct ring_user users[MAX_WRITERS];
};

void rings_start(struct server *server)
{
    server->rings = NEW(struct rings);
}

int rings_take(struct server *server, struct session *session)
{
    struct rings *rings = server->rings;
    uint32_t ring = 0;

    while (ring < MAX_WRITERS && rings->users[ring].session)
        ring++;
    if (ring == MAX_WRITERS)
        return explain(-EUSERS, "a server takes %d processes at most. Start more servers on this node",
                       MAX_WRITERS);
    rings->users[ring] = (struct ring_user){.session = session};
    if (ring == rings->end)
        atomic_store(&server->control->ring_count, ++rings->end);
    return (int)ring;
}

void rings_give_back(struct server *server, uint32_t ring)
{
    struct ring *shared = &server->control->rings[ring];

    atomic_store(&shared->tail, atomic_load(&shared->head));
    memset((void *)&shared->counters, 0, sizeof shared->counters);
    pool_abandon(logs_pool(server), ring);
    logs_reclaim(server);
    server->rings->users[ring].session = NULL;
}

uint32_t rings_end(const struct server *server)
{
    return server->rings->end;
}

struct ring_user *rings_user(const struct server *server, uint32_t ring)
{
    struct ring_user *user = &server->rings->users[ring];

    return user->session ? user : NULL;
}
