#include "server/deferred/visitors.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/mark.h"
#include "server/deferred/names.h"
#include "server/deferred/subtrees.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"

#include <stdio.h>

#define PAUSE_SECONDS 0.05

struct draft_handle {
    uint64_t id;
    struct tree *tree;
    struct draft_place place;
    bool writes;
    enum file_kind kind;
    unsigned users;
    struct waiters unused;
    bool is_closing;
    bool has_arrived;
    bool is_deleted;
    /* A descriptor of the real file once that has arrived, since it may be renamed. Otherwise it is the error
     * that says why there is none. */
    int fd;
    UT_hash_handle hh;
};

struct pin {
    uint64_t id;
    struct tree *tree;
    struct name name;
    struct pin *next;
};

struct visitor {
    const struct session *session;
    struct draft_handle *handles;
    struct pin *pins;
    unsigned changed_trees;
    bool has_changed_others; /* It has changed drafts that other servers hold. */
    UT_hash_handle hh;
};

static struct visitor *find_visitor(const struct server *server, const struct session *session)
{
    struct visitor *visitor;

    HASH_FIND_PTR(server->deferral->visitors, &session, visitor);
    return visitor;
}

struct visitor *visitor_of(const struct request *request)
{
    struct visitor *visitor = find_visitor(request->server, request->session);

    if (!visitor) {
        visitor = must_copy(&(struct visitor){.session = request->session}, sizeof *visitor);
        HASH_ADD_PTR(request->server->deferral->visitors, session, visitor);
    }
    return visitor;
}

void visitor_note_change(struct visitor *visitor, struct tree *tree, int holder)
{
    visitor->changed_trees |= 1U << tree->number;
    visitor->has_changed_others |= holder != tree->server->rank;
}

uint64_t visitor_add_handle(struct visitor *visitor, struct tree *tree, struct draft_place place, bool writes,
                            enum file_kind kind)
{
    struct draft_handle *handle = NEW(struct draft_handle);

    *handle = (struct draft_handle){.id = server_new_number(tree->server),
                                    .tree = tree,
                                    .place = place,
                                    .writes = writes,
                                    .kind = kind,
                                    .fd = -EBADF};
    HASH_ADD(hh, visitor->handles, id, sizeof handle->id, handle);
    if (writes)
        visitor_note_change(visitor, tree, file_home(place.id));
    return handle->id;
}

static struct draft_handle *find_handle(const struct visitor *visitor, uint64_t id)
{
    struct draft_handle *handle;

    HASH_FIND(hh, visitor->handles, &id, sizeof id, handle);
    return handle;
}

void visitor_add_pin(struct visitor *visitor, uint64_t pin, struct tree *tree, const struct name *name)
{
    const struct pin added = {pin, tree, *name, visitor->pins};

    visitor->pins = must_copy(&added, sizeof added);
}

/* An id of 0 drops all the visitor's pins. */
static void drop_pins(struct visitor *visitor, uint64_t id, bool is_gone)
{
    for (struct pin **link = &visitor->pins, *pin; (pin = *link);) {
        if (id != 0 && pin->id != id) {
            link = &pin->next;
            continue;
        }
        name_unpin(pin->tree, &pin->name, is_gone);
        *link = pin->next;
        free(pin);
    }
}

void visitor_drop_pin(struct visitor *visitor, uint64_t pin, bool is_gone)
{
    if (pin != 0)
        drop_pins(visitor, pin, is_gone);
}

int on_unpin(struct request *request, const struct unpin_message *message)
{
    visitor_drop_pin(visitor_of(request), message->pin, message->is_gone);
    return 0;
}

/* This tries again for a while: another node may have made the file, and this one may remember that there was
 * no such name. */
static int open_arrival(void *path)
{
    const double deadline = seconds_now() + TIMED_SECONDS;
    int fd;

    while ((fd = direct_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0)) == -ENOENT &&
           seconds_now() < deadline) {
        folder_renew(AT_FDCWD, path);
        sleep_seconds(PAUSE_SECONDS);
    }
    return fd;
}

static struct draft_handle *next_unaware(const struct server *server, uint64_t draft)
{
    for (const struct visitor *visitor = server->deferral->visitors; visitor; visitor = visitor->hh.next) {
        for (struct draft_handle *handle = visitor->handles; handle; handle = handle->hh.next) {
            if (handle->place.id == draft && !handle->has_arrived)
                return handle;
        }
    }
    return NULL;
}

int on_draft_arrived(struct request *request, const struct draft_arrived_message *message)
{
    struct server *server = request->server;

    for (struct draft_handle *handle; (handle = next_unaware(server, message->draft));) {
        const uint64_t lane = handle->tree->device;
        const int fd = disk_run(server, lane, open_arrival, (void *)request->tail);

        if ((handle = next_unaware(server, message->draft))) {
            handle->has_arrived = true;
            handle->is_deleted = message->is_deleted;
            handle->fd = fd;
        } else if (fd >= 0) {
            disk_close_later(server, lane, fd);
        }
    }
    return 0;
}

static int ask_holder(const struct draft_handle *handle, struct draft_terms terms,
                      const struct request *with_bytes, struct packet **reply)
{
    return peer_call(handle->tree->server, file_home(handle->place.id),
                     with_tail(TO_PEER(draft_act, handle->place, terms), with_bytes ? with_bytes->tail : NULL,
                               with_bytes ? with_bytes->tail_length : 0),
                     reply);
}

struct arrival {
    int fd;
    bool forgives;
    char path[PATH_MAX];
};

static int see_to_arrival(void *arg)
{
    struct arrival *arrival = arg;

    if (arrival->forgives)
        mark_forgive_unclosed(arrival->fd);
    file_current_path(arrival->fd, arrival->path);
    return 0;
}

static void forget_arrival(struct draft_handle *handle)
{
    if (handle->fd >= 0)
        disk_close_later(handle->tree->server, handle->tree->device, handle->fd);
    handle->fd = -EBADF;
    handle->has_arrived = false;
}

/* `flags` are close_flags. The handle stays in the table until the holder has answered, since the draft may
 * be arriving. */
static void close_handle(struct visitor *visitor, struct draft_handle *handle, unsigned flags)
{
    struct server *server = handle->tree->server;

    server->deferral->closing++;
    ask_holder(handle,
               (struct draft_terms){DRAFT_CLOSE, .flags = flags | (handle->writes ? CLOSE_WRITER : 0)}, NULL,
               NULL);
    HASH_DEL(visitor->handles, handle);
    if (handle->fd >= 0 && handle->writes && !(flags & CLOSE_KILLED))
        disk_run(server, handle->tree->device, see_to_arrival,
                 &(struct arrival){.fd = handle->fd, .forgives = true});
    server->deferral->closing--;
    forget_arrival(handle);
    free(handle);
}

/* From here on it is for the ordinary open to say whether the file was closed. */
static int leave(struct request *request, struct draft_handle *handle)
{
    struct packet *handed = NULL;
    const int error =
        handle->has_arrived
            ? 0
            : ask_holder(handle, (struct draft_terms){DRAFT_LEAVE, .flags = handle->writes}, NULL, &handed);

    if ((error && error != -ERR_MADE_REAL) || handle->fd < 0) {
        if (handed)
            ask_holder(handle, (struct draft_terms){DRAFT_HANDED_OVER, .flags = true}, NULL, NULL);
        free(handed);
        return error && error != -ERR_MADE_REAL
                   ? error
                   : explain(-EIO, "cannot find a file of %s that was made real while it was open: %s",
                             handle->tree->path, error_text(handle->fd));
    }
    struct arrival arrival = {.fd = handle->fd, .forgives = handle->writes && !handed};
    disk_run(request->server, handle->tree->device, see_to_arrival, &arrival);

    const size_t length = handed ? handed->header.length - sizeof(struct draft_reply) : 0;
    struct draft_reply *reply = reply_room(request, sizeof *reply + strlen(arrival.path) + 1 + length);
    *reply = handed ? *(const struct draft_reply *)handed->body
                    : (struct draft_reply){.status.links = !handle->is_deleted};
    char *bytes = stpcpy((char *)(reply + 1), arrival.path) + 1;
    if (handed)
        memcpy(bytes, handed->body + sizeof *reply, length);
    free(handed);
    return reply_with_descriptor(request, handle->fd);
}

static int serve(struct request *request, struct draft_handle *handle, const struct draft_terms *terms)
{
    const enum draft_action action = terms->action;

    if (action == DRAFT_LEAVE)
        return leave(request, handle);
    if (action == DRAFT_HANDED_OVER)
        forget_arrival(handle);
    if (!handle->writes && (action == DRAFT_WRITE || action == DRAFT_APPEND || action == DRAFT_RESIZE))
        return -EBADF;
    if (request->server->is_stopping && action != DRAFT_LOOK && action != DRAFT_READ &&
        action != DRAFT_HANDED_OVER)
        return refuse_when_stopping();
    const int error = ask_holder(handle, *terms, request, &request->reply);
    if (!error && request->reply->header.length >= sizeof(struct draft_reply))
        ((struct draft_reply *)request->reply->body)->status.device = handle->tree->device;
    return error;
}

int on_draft_call(struct request *request, const struct draft_call_message *message)
{
    struct visitor *visitor = visitor_of(request);
    struct draft_handle *handle = find_handle(visitor, message->handle);

    if (!handle || handle->is_closing || message->terms.action >= DRAFT_OPEN)
        return -EBADF;
    if (message->terms.action == DRAFT_CLOSE) {
        handle->is_closing = true;
        while (handle->users > 0)
            task_wait(&handle->unused);
        close_handle(visitor, handle, 0);
        return 0;
    }
    handle->users++;
    const int error = serve(request, handle, &message->terms);
    if (--handle->users == 0)
        task_wake_all(&handle->unused);
    return error;
}

int visitor_await(struct server *server, const struct session *session, double patience)
{
    const struct visitor *visitor = find_visitor(server, session);

    if (!visitor || !visitor->changed_trees)
        return 0;
    const struct peer_message message = TO_PEER(await_drafts, patience);
    int error = visitor->has_changed_others ? replies_result(server, peer_call_all(server, message))
                                            : peer_call(server, server->rank, message, NULL);
    for (struct tree *tree = server->deferral->trees; tree < server->deferral->trees + MOST_DEFERRED;
         tree++) {
        if (!error && visitor->changed_trees >> tree->number & 1 && tree->path && tree->behind == 0)
            error = tree_release(tree);
    }
    return error;
}

void visitor_end(struct server *server, const struct session *session, unsigned closes, bool has_departed)
{
    struct visitor *visitor = find_visitor(server, session);

    if (!visitor)
        return;
    drop_pins(visitor, 0, false);
    while (visitor->handles) {
        const enum file_kind kind = visitor->handles->kind; /* NOLINT(clang-analyzer-unix.Malloc) */

        close_handle(
            visitor, visitor->handles,
            closes >> kind & 1 ? 0 : CLOSE_KILLED | (has_departed && kind == KIND_POSIX ? CLOSE_GAVE_UP : 0));
    }
    HASH_DEL(server->deferral->visitors, visitor);
    free(visitor);
}
