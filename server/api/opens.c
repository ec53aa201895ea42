#include "server/api/opens.h"

#include "server/api/departure.h"
#include "server/api/handles.h"
#include "server/api/identify.h"
#include "server/api/lookups.h"
#include "server/api/private.h"
#include "server/member/descriptors.h"
#include "server/member/extents.h"
#include "server/member/slots.h"
#include "server/member/views.h"
#include "server/runtime/calls.h"
#include "store/control.h"

#include <sys/stat.h>

#define EXTENTS_WITH_OPEN 1024

static int answer_open(struct request *request, struct member *member, struct open_terms terms,
                       const struct home_open_reply *home)
{
    struct open_reply reply = {.home = *home};

    if (member_is_demoted(member))
        terms.flags = OPEN_READ;
    int error = handle_add(request->session, member, &terms, home->open, &reply.handle);

    if (error)
        return error;
    if (terms.flags & OPEN_WRITE)
        member_hold(member, &request->fd, request->lane);
    reply.slot = member_slot_number(member);
    if (terms.flags == OPEN_READ && member_facts(member).is_solo &&
        extents_are_few(member, EXTENTS_WITH_OPEN)) {
        struct file_slot *slot = &request->server->control->slots[reply.slot];

        reply.version = atomic_load(&slot->version);
        reply.invalidations = atomic_load(&slot->invalidations);
        if (reply_with_lookup(request, member, WHOLE_FILE, EXTENTS_WITH_OPEN, &reply, sizeof reply) == 0)
            return 0;
    }
    return reply_with(request, &reply, sizeof reply);
}

static int open_at_home(struct request *request, const struct home_open_message *message)
{
    struct server *server = request->server;
    struct home_open_reply home;
    int error =
        peer_ask(server, file_key_home(&message->open.facts.key, server->count),
                 (struct peer_message){MESSAGE_home_open, message, request->tail, request->tail_length},
                 &home, sizeof home);

    if (error)
        return error;
    request->session->opens++;
    if (message->open.terms.flags & OPEN_WRITE && message->open.terms.waits_at_exit)
        departure_note_file(request->session, home.file);
    error = answer_open(request, member_find(server, home.file), message->open.terms, &home);
    if (!error)
        return 0;
    struct held_error held;
    error_hold(&held, error);
    peer_call(server, file_home(home.file), TO_PEER(home_close, .file = home.file, .open = home.open), NULL);
    return error_restore(&held);
}

/* The path, if the message makes sense; else NULL. */
static const char *check_open(const struct request *request, const struct open_message *message)
{
    const uint16_t *servers = (const uint16_t *)request->tail;
    const unsigned flags = message->terms.flags;

    if (request->session->ring < 0 || (flags & OPEN_STAGE && flags != OPEN_STAGE) ||
        message->terms.flush > FLUSH_OFF || !(message->terms.max_lag >= 0) ||
        !S_ISREG(message->facts.disk.mode) || message->server_count > request->tail_length / sizeof *servers)
        return NULL;
    for (size_t i = 0; i < message->server_count; i++) {
        if (servers[i] >= request->server->count)
            return NULL;
    }
    const char *path = (const char *)(servers + message->server_count);
    return strchr(path, '/') && strlen(path) < PATH_MAX ? path : NULL;
}

int on_open(struct request *request, const struct open_message *message)
{
    struct server *server = request->server;
    const bool writing = message->terms.flags & OPEN_WRITE;
    const char *path = check_open(request, message);
    struct home_open_message home = {.open = *message};
    int error = path ? identify_file(request, &home.open.facts, writing) : -EINVAL;

    if (!error && writing)
        error = descriptors_make_room(server, request->lane, path);
    if (error || server->is_stopping)
        return error ? error : refuse_when_stopping();

    struct offer offer = {.fd = &request->fd, .lane = request->lane, .disk = home.open.facts.disk};
    offer_make(server, &offer);
    home.token = offer.token;
    handles_count_in_transit(server, 1);
    error = open_at_home(request, &home);
    handles_count_in_transit(server, -1);
    offer_withdraw(server, &offer);
    return error;
}

int on_join(struct request *request, const struct join_message *message)
{
    const bool writing = message->flags & OPEN_WRITE;
    struct file_facts facts = message->facts;
    int error = request->session->ring < 0 ? -EINVAL : identify_file(request, &facts, writing);

    if (!error && writing)
        error = descriptors_make_room(request->server, request->lane, "a file");
    if (error)
        return error;
    struct member *member = member_find(request->server, message->file);
    if (!member || !member_admits(member, writing && !member_is_demoted(member)))
        return explain(-ERR_DROPPED, "cannot join the open of a file: the rank that began it has ended");
    if (!file_key_equal(&facts.key, member_facts(member).key)) {
        view_note_wait(request->server, 0);
        return explain(-EXDEV,
                       "%s is not the same file on all ranks. Put it on a file system that all nodes share",
                       member_facts(member).path);
    }
    if (writing && message->waits_at_exit)
        departure_note_file(request->session, message->file);
    const struct open_terms terms = {.flags = message->flags & ~(unsigned)OPEN_STAGE};
    return answer_open(request, member, terms, &(struct home_open_reply){0});
}
