#include "server/dispatch.h"

#include "common/log.h"
#include "server/api/acts.h"
#include "server/api/bypassed.h"
#include "server/api/departure.h"
#include "server/api/fetch.h"
#include "server/api/handles.h"
#include "server/api/inbox.h"
#include "server/api/listing.h"
#include "server/api/lookups.h"
#include "server/api/opens.h"
#include "server/api/roll_call.h"
#include "server/api/sessions.h"
#include "server/api/staging.h"
#include "server/api/status.h"
#include "server/api/stop.h"
#include "server/api/turns.h"
#include "server/api/writes.h"
#include "server/deferred/acts.h"
#include "server/deferred/deferral.h"
#include "server/deferred/folders.h"
#include "server/deferred/inodes.h"
#include "server/deferred/names.h"
#include "server/deferred/real_folders.h"
#include "server/deferred/subtrees.h"
#include "server/deferred/verbs.h"
#include "server/deferred/visitors.h"
#include "server/home/acts.h"
#include "server/home/homes.h"
#include "server/home/moves.h"
#include "server/home/opens.h"
#include "server/home/rounds.h"
#include "server/home/shared.h"
#include "server/home/versions.h"
#include "server/home/waiting.h"
#include "server/hosts/on_flush.h"
#include "server/hosts/placement.h"
#include "server/hosts/workflow.h"
#include "server/member/extents.h"
#include "server/member/stale.h"
#include "server/member/step_aside.h"
#include "server/rounds/cutter.h"
#include "server/rounds/keeping.h"
#include "server/runtime/calls.h"
#include "server/runtime/orders.h"
#include "server/space/catalog_copies.h"
#include "server/space/lender.h"

static int handle(struct request *request)
{
    const enum message_type type = request->packet->header.type;
    const void *fields = request->packet->body;

    if (wire_goes_home(type)) {
        const int home = file_home(*(const uint64_t *)fields);
        if (home >= request->server->count)
            return -EBADF;
        if (home != request->server->rank)
            return request_forward(request, home);
    }
    switch (type) {
#define MESSAGE(name, rules, ...)                                                                            \
    case MESSAGE_##name:                                                                                     \
        return on_##name(request, fields);
#include "protocol/messages.def"
#undef MESSAGE
    default:
        return -EBADMSG;
    }
}

int dispatch(struct request *request)
{
    struct session *session = request->session;

    if (request->connection && (request->packet->header.type == MESSAGE_hello) == (session != NULL))
        return explain(-EPROTO, "a connection begins with one hello");
    if (!session)
        return handle(request);
    session_begin_request(session);
    int status = handle(request);
    session_end_request(session);
    return status;
}
