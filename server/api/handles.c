#include "server/api/handles.h"

#include "common/clock.h"
#include "server/api/private.h"
#include "server/member/delegation.h"
#include "server/member/drain.h"
#include "server/member/extents.h"
#include "server/member/rings.h"
#include "server/member/slots.h"
#include "server/runtime/calls.h"
#include "server/space/allocate.h"

struct handle {
    uint64_t id;
    struct session *session;
    struct member *member;
    uint64_t file;
    uint64_t open;
    unsigned flags; /* 0 for one that stands for a recalled delegation. */
    enum file_kind kind;
    struct handle *prev, *next;
    UT_hash_handle hh;
};

struct handles {
    struct handle *table;
    unsigned in_transit; /* The opens and closes that are on their way through a home. */
    struct waiters none_in_transit;
};

static bool writes(unsigned flags)
{
    return flags & (OPEN_WRITE | OPEN_STAGE);
}

static void count_write_handle(struct session *session, int change)
{
    struct server *server = session->server;
    struct ring_user *user = rings_user(server, (uint32_t)session->ring);

    user->write_handles += (unsigned)change;
    if (user->write_handles == (change > 0 ? 1 : 0))
        allocator_count_writer(server, change);
}

int handle_add(struct session *session, struct member *member, const struct open_terms *terms, uint64_t open,
               uint64_t *id)
{
    struct server *server = session->server;
    int error =
        server->is_stopping ? refuse_when_stopping() : member_add_handle(member, writes(terms->flags));

    if (error)
        return error;
    struct handle *handle = NEW(struct handle);
    *handle = (struct handle){.id = server_new_number(server),
                              .session = session,
                              .member = member,
                              .file = member_facts(member).id,
                              .open = open,
                              .flags = terms->flags,
                              .kind = terms->kind == KIND_POSIX ? KIND_POSIX : KIND_MPI_IO};
    HASH_ADD(hh, server->handles->table, id, sizeof handle->id, handle);
    DL_APPEND(session->handles, handle);
    if (writes(handle->flags)) {
        server->activity.written_at = seconds_now();
        count_write_handle(session, 1);
    }
    *id = handle->id;
    return 0;
}

static void add_for_delegation(struct session *session, struct member *member)
{
    handle_add(session, member, &(struct open_terms){0}, 0, &(uint64_t){0});
}

void handles_start(struct server *server)
{
    server->handles = NEW(struct handles);
    delegations_start(server, add_for_delegation);
}

static struct handle *find(const struct request *request, uint64_t id)
{
    struct handle *handle;

    HASH_FIND(hh, request->server->handles->table, &id, sizeof id, handle);
    return handle && handle->session == request->session ? handle : NULL;
}

struct member *handle_member(const struct request *request, uint64_t id)
{
    const struct handle *handle = find(request, id);

    return handle ? handle->member : NULL;
}

void handles_count_in_transit(struct server *server, int change)
{
    server->handles->in_transit += (unsigned)change;
    if (server->handles->in_transit == 0)
        task_wake_all(&server->handles->none_in_transit);
}

/* With no `request`, the handle is abandoned: its process has not closed it. */
static int close_handle(struct handle *handle, struct request *request)
{
    const bool is_abandoned = !request;
    struct session *session = handle->session;
    struct server *server = session->server;
    const struct home_close_message close = {
        handle->file, handle->open, is_abandoned && !session_closes(session, handle->kind),
        session->has_departed && handle->kind == KIND_POSIX, !is_abandoned};
    uint64_t conflict;
    int error = 0;

    handles_count_in_transit(server, 1);
    HASH_DEL(server->handles->table, handle);
    DL_DELETE(session->handles, handle);
    if (writes(handle->flags)) {
        drain(server);
        if (close.died && handle->flags & OPEN_WRITE)
            member_note_killed_writer(handle->member);
        if (is_abandoned) {
            member_end_append(handle->member, (uint32_t)session->ring);
            /* Readers may have seen a record in its ring that the fence had passed, and that never counted.
             */
            member_invalidate(handle->member);
            extents_commit(handle->member, &conflict);
        }
        count_write_handle(session, -1);
    }
    member_remove_handle(handle->member, writes(handle->flags));
    free(handle);
    if (close.open != 0)
        error = peer_call(server, file_home(close.file),
                          (struct peer_message){MESSAGE_home_close, &close, NULL, 0},
                          request ? &request->reply : NULL);
    handles_count_in_transit(server, -1);
    return error;
}

int on_close(struct request *request, const struct close_message *message)
{
    struct handle *handle = find(request, message->handle);

    return handle ? close_handle(handle, request) : refuse_when_stopping();
}

int on_delegation_return(struct request *request, const struct delegation_return_message *message)
{
    for (struct handle *handle = request->session->handles; handle; handle = handle->next) {
        if (handle->file == message->file && handle->flags == 0)
            return close_handle(handle, request);
    }
    return 0;
}

void handles_abandon(struct session *session)
{
    session_use(session);
    while (session->handles)
        close_handle(session->handles, NULL); /* NOLINT(clang-analyzer-unix.Malloc) */
    session_unuse(session);
}

void handles_unlock(const struct session *session)
{
    for (const struct handle *handle = session->handles; handle; handle = handle->next)
        peer_post(session->server, file_home(handle->file), TO_PEER(unlock, handle->file, 0, session->id));
}

void handles_end_all(struct server *server)
{
    struct handles *handles = server->handles;

    while (handles->table)
        handles_abandon(handles->table->session);
    while (handles->in_transit > 0)
        task_wait(&handles->none_in_transit);
}
