#include "server/member/delegation.h"

#include "server/member/private.h"
#include "server/member/rings.h"

struct delegations {
    void (*give_handle)(struct session *session, struct member *member);
};

void delegations_start(struct server *server, void (*give_handle)(struct session *, struct member *))
{
    server->delegations = must_copy(&(struct delegations){give_handle}, sizeof(struct delegations));
}

void member_offer_delegation(struct member *member, const struct extent *whole, int64_t mtime_ns)
{
    struct server *server = member->server;
    struct delegation_table *table = &server->control->delegations;
    struct member *occupant = member_find(server, delegation_occupant(table, &member->key));
    if (occupant)
        member_recall_delegation(occupant);
    delegation_offer(
        table, &(struct delegated_file){member->id, member->key, whole->length, mtime_ns, whole->address});
    member->is_delegated = true;
}

void member_recall_delegation(struct member *member)
{
    struct server *server = member->server;

    if (!member->is_delegated)
        return;
    member->is_delegated = false;
    delegation_recall(&server->control->delegations, &member->key);
    /* A process announces its delegation and then looks at the table, so it either sees the recall or is seen
     * here. */
    for (uint32_t ring = 0; member->admits != ADMIT_NOBODY && ring < rings_end(server); ring++) {
        const struct ring_user *user = rings_user(server, ring);

        if (user && atomic_load(&server->control->rings[ring].delegated) == member->id)
            server->delegations->give_handle(user->session, member);
    }
}
