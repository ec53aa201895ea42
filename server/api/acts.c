#include "server/api/acts.h"

#include "common/error.h"
#include "server/api/identify.h"
#include "server/rounds/keeping.h"
#include "server/runtime/calls.h"

static int doom(struct request *request, const struct file_facts *facts)
{
    struct server *server = request->server;
    struct doom_reply home = {0};

    if (facts->disk.links == 1) {
        keep_deleted_begin(server);
        peer_ask(server, file_key_home(&facts->key, server->count), TO_PEER(doom, *facts), &home,
                 sizeof home);
        keep_deleted_end(server, request->fd, facts, home.keeps ? &home.terms : NULL, !home.is_known);
    }
    return reply_with(request, &(struct act_reply){0}, sizeof(struct act_reply));
}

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
    if (message->action == FILE_DOOMED)
        return doom(request, facts);
    if (message->action == FILE_UNLINKED) {
        home.act.argument = facts->disk.links == 1 && is_kept(server, &facts->key);
        facts->disk.links -= (uint32_t)home.act.argument;
    }
    return peer_call(server, file_key_home(&facts->key, server->count),
                     (struct peer_message){MESSAGE_home_act, &home, request->tail, request->tail_length},
                     &request->reply);
}
