/* The server's side of store/delegation.h. When a file leaves the shelf, each process that has borrowed it
 * gets a handle. So the file is not dropped under a reader that the home never heard of. */
#include "server/member.h"

void member_shelve(struct member *member, uint64_t size, int64_t mtime_ns)
{
    struct server *server = member->server;
    struct delegation_table *shelf = &server->control->delegations;
    struct extent first;

    if (!member->solo || size == 0 || member->bytes[TIER_DRAM] != size)
        return;
    must(extent_map_first(metadata_own(member->extents), (struct range){0, size}, &first));
    if (first.stamp == 0 || first.length != size || control_tier(server->control, first.address) != TIER_DRAM)
        return;
    struct member *occupant = member_find(server, delegation_occupant(shelf, &member->key));
    if (occupant)
        member_unshelve(occupant);
    delegation_offer(shelf, &(struct delegated_file){member->id, member->key, size, mtime_ns, first.address});
    member->shelved = true;
}

void member_unshelve(struct member *member)
{
    struct server *server = member->server;

    if (!member->shelved)
        return;
    member->shelved = false;
    delegation_recall(&server->control->delegations, &member->key);
    /* A borrower says so and then looks at the shelf, so it either sees the removal or is seen here. */
    for (uint32_t i = 0; member->takes_readers && i < atomic_load(&server->control->ring_count); i++) {
        if (server->ring_owners[i] && atomic_load(&server->control->rings[i].delegated) == member->id)
            handle_add(server->ring_owners[i], member, &(struct open_terms){0}, 0, &(struct handle *){NULL});
    }
}

int on_delegation_return(struct request *request, const struct delegation_return_message *message)
{
    for (struct handle *handle = request->session->handles; handle; handle = handle->next) {
        if (handle->member->id == message->file && handle->terms.flags == 0)
            return handle_close(handle, false);
    }
    return 0;
}
