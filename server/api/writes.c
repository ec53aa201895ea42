#include "server/api/writes.h"

#include "server/api/handles.h"
#include "server/api/private.h"
#include "server/member/drain.h"
#include "server/member/extents.h"
#include "server/member/logs.h"
#include "server/space/allocate.h"

int on_log(struct request *request, const struct log_message *message)
{
    const int fd = message->tier < TIER_COUNT ? logs_pool(request->server)->tiers[message->tier].fd : -1;

    return fd < 0 ? -EINVAL : reply_with_descriptor(request, fd);
}

int on_chunk(struct request *request, const struct chunk_message *message)
{
    struct chunk_reply given;

    if (request->session->ring < 0 || message->tier >= TIER_COUNT || message->failed_tier >= TIER_COUNT ||
        message->error > 0 || message->error < -OWN_ERRORS_AFTER)
        return -EINVAL;
    int error = allocate_chunk(request->server, (uint32_t)request->session->ring, message, &given);
    return error ? error : reply_with(request, &given, sizeof given);
}

int on_drain(struct request *request, const struct drain_message *message)
{
    (void)message;
    drain(request->server);
    return 0;
}

int on_commit(struct request *request, const struct commit_message *message)
{
    struct member *member = handle_member(request, message->handle);
    uint64_t conflict = 0;
    int error = member ? extents_commit(member, &conflict) : -EBADF;

    return error ? error : reply_with(request, &conflict, sizeof conflict);
}
