#include "server/api/acts.h"

#include "common/error.h"
#include "common/fatal.h"
#include "common/hash.h"
#include "server/api/identify.h"
#include "server/member/stale.h"
#include "server/member/step_aside.h"
#include "server/member/views.h"
#include "server/rounds/keeping.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"

/* These terms name no round. They are for a hidden name by which the servers hold a file that is being
 * deleted, where NFS would otherwise rename it to ".nfsXXXX". */
static const struct kept_terms held_terms = {.first = UINT64_MAX, .last = UINT64_MAX};

/* Closes the client's descriptor now, where the file system would rename a file that is held open rather than
 * delete it. Otherwise it is closed only some time after the reply. */
static void let_go_before_deletion(struct request *request, const struct file_facts *facts)
{
    if (request->fd < 0 || !facts->traits.renames_held)
        return;
    disk_close(request->server, request->lane, request->fd);
    request->fd = -1;
}

/* Returns whether the cache knows the file. */
static bool doom(struct request *request, struct file_facts *facts)
{
    struct server *server = request->server;
    struct doom_reply home = {0};

    keep_deleted_begin(server);
    peer_ask(server, file_key_home(&facts->key, server->count), TO_PEER(doom, *facts), &home, sizeof home);
    const bool steps_aside = home.held != 0 && facts->traits.renames_held;
    keep_deleted_end(server, request->fd, facts,
                     home.keeps    ? &home.terms
                     : steps_aside ? &held_terms
                                   : NULL,
                     !home.is_known);
    if (!kept_name(server, &facts->key))
        return home.is_known;
    facts->disk.links++;
    if (steps_aside) {
        char *hidden = must_have(strdup(kept_name(server, &facts->key)));

        step_aside(server, home.held, hidden);
        free(hidden);
    }
    return true;
}

int on_doomed(struct request *request, const struct doomed_message *message)
{
    struct doomed_reply reply = {.facts = message->facts};
    const int error = identify_file(request, &reply.facts, true);

    if (error)
        return error;
    reply.is_known = reply.facts.disk.links != 1 || doom(request, &reply.facts);
    let_go_before_deletion(request, &reply.facts);
    return reply_with(request, &reply, sizeof reply);
}

int on_catch_up(struct request *request, const struct catch_up_message *message)
{
    struct server *server = request->server;
    struct file_facts facts = message->facts;
    int error = identify_file(request, &facts, false);

    const double wait = facts.traits.coherence == TIMED ? view_folder_wait(server, request->tail) : 0;
    const uint64_t name = request->tail_length > 0 ? hash_name(request->tail) : 0;
    if (!error && (wait > 0 || name_is_stale(server, &facts.key, name))) {
        view_note_wait(server, wait);
        if (wait > 0)
            task_sleep(wait);
        error = -ESTALE;
    }
    if (!error && (message->always || view_is_stale(server, &facts.key))) {
        if (request->fd < 0)
            return -ERR_NEEDS_DESCRIPTOR;
        view_renew(server, &facts.key, request->fd, request->lane);
    }
    let_go_before_deletion(request, &facts);
    return error;
}

int on_act(struct request *request, const struct act_message *message)
{
    struct server *server = request->server;
    struct home_act_message home = {*message};
    struct file_facts *facts = &home.act.facts;

    if (message->action >= FILE_ACTION_COUNT || request->tail_length >= PATH_MAX)
        return -EINVAL;
    int error = identify_file(request, facts, false);
    if (error)
        return error;
    stale_tell_of_name(server, facts, message->lost_name);
    if (message->action == FILE_UNLINKED) {
        home.act.argument = facts->disk.links == 1 && kept_name(server, &facts->key);
        facts->disk.links -= (uint32_t)home.act.argument;
    }
    error = peer_call(server, file_key_home(&facts->key, server->count),
                      (struct peer_message){MESSAGE_home_act, &home, request->tail, request->tail_length},
                      &request->reply);
    if (message->action == FILE_UNLINKED)
        keeping_end_unless_needed(server, &facts->key);
    return error;
}
