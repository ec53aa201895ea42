#include "server/api/acts.h"

#include "common/error.h"
#include "server/api/identify.h"
#include "server/api/keeping.h"
#include "server/runtime/calls.h"

int on_act(struct request *request, const struct act_message *message)
{
    struct server *server = request->server;
    struct home_act_message home = {*message};
    struct file_facts *facts = &home.act.facts;

    if (message->action >= FILE_ACTION_COUNT || request->tail_length >= PATH_MAX)
        return -EINVAL;
    int error = identify_file(request, facts, message->action == FILE_DOOMED);
    if (error)
        return error;
    if (message->action == FILE_DOOMED) {
        if (facts->disk.links == 1 && facts->disk.size > 0)
            keep_file(server, request->fd, facts);
        return reply_with(request, &(struct act_reply){0}, sizeof(struct act_reply));
    }
    if (message->action == FILE_UNLINKED && facts->disk.links == 1 && is_kept(server, &facts->key))
        facts->disk.links = 0;
    return peer_call(server, file_key_home(&facts->key, server->count),
                     (struct peer_message){MESSAGE_home_act, &home, request->tail, request->tail_length},
                     &request->reply);
}
