/* Opens and closes at the process's own server. Only an open's leader goes on to the home. */
#include "server/home.h"
#include "server/member.h"

#include "common/mark.h"

#include <sys/stat.h>

#define EXTENTS_WITH_OPEN 1024
#define FLUSHES_FOR_DESCRIPTORS 64

static bool writes(const struct open_terms *terms)
{
    return terms->flags & (OPEN_WRITE | OPEN_STAGE);
}

int request_check_file(const struct request *request)
{
    if (request->fd >= 0)
        return 0;
    return explain(-EMFILE, "the server has too many open files. Raise `ulimit -n` before it starts");
}

struct handle *handle_find(const struct request *request, uint64_t id)
{
    struct handle *handle;

    HASH_FIND(hh, request->server->handles, &id, sizeof id, handle);
    return handle && handle->session == request->session ? handle : NULL;
}

int handle_add(struct session *session, struct member *member, const struct open_terms *terms, uint64_t open,
               struct handle **result)
{
    struct server *server = session->server;
    int error = server->lifetime.frozen ? refuse_when_stopping() : member_take_slot(member);

    if (error)
        return error;
    struct handle *handle = *result = NEW(struct handle);
    *handle = (struct handle){
        .id = ++server->last_number, .session = session, .member = member, .open = open, .terms = *terms};
    HASH_ADD(hh, server->handles, id, sizeof handle->id, handle);
    DL_APPEND(session->handles, handle);
    member->handles++;
    if (writes(terms)) {
        member->write_handles++;
        server->space.written_at = seconds_now();
        if (session->write_handles++ == 0)
            space_count_writer(server, 1);
    }
    return 0;
}

static int answer_open(struct request *request, struct member *member, const struct open_terms *terms,
                       const struct home_open_reply *home)
{
    struct server *server = request->server;
    struct handle *handle;
    int error = handle_add(request->session, member, terms, home->open, &handle);

    if (error)
        return error;
    struct open_reply reply = {*home, handle->id, (uint64_t)(member->slot - server->control->slots), 0, 0};
    if (terms->flags != OPEN_READ || !member->solo ||
        extent_map_count(metadata_own(member->extents)) > EXTENTS_WITH_OPEN)
        return reply_with(request, &reply, sizeof reply);
    reply.version = atomic_load(&member->slot->version);
    reply.invalidations = atomic_load(&member->slot->invalidations);
    must(reply_with_lookup(request, member,
                           &(struct lookup_message){.range = WHOLE_FILE, .limit = EXTENTS_WITH_OPEN}, &reply,
                           sizeof reply));
    return 0;
}

struct flush_batch {
    struct server *server;
    uint64_t files[FLUSHES_FOR_DESCRIPTORS];
};

static void flush_one(void *arg, size_t index)
{
    struct flush_batch *batch = arg;
    uint64_t file = batch->files[index];

    peer_call(batch->server, file_home(file), TO_PEER(home_notice, file, NOTE_NEEDS_DESCRIPTOR), NULL);
}

/* Each file that is not on disk yet costs a descriptor. When they run out, the oldest are flushed, in any
 * mode. */
static int spare_descriptor(struct server *server, const char *path)
{
    struct flush_batch batch = {.server = server};
    size_t count = 0;

    if (server->descriptors < server->descriptor_limit)
        return 0;
    for (struct member *member = server->holding; member && count < FLUSHES_FOR_DESCRIPTORS;
         member = member->next) {
        if (member->write_handles == 0)
            batch.files[count++] = member->id;
    }
    task_for_each(count, flush_one, &batch);
    if (server->descriptors < server->descriptor_limit + FLUSHES_FOR_DESCRIPTORS)
        return 0;
    return explain(
        -EMFILE,
        "cannot open %s: the server holds %zu files that are open for writing or cannot be flushed. "
        "Raise `ulimit -n` before it starts",
        path, server->descriptors);
}

static int check_mark(const struct server *server, int fd, const char *path)
{
    int error = mark_check(fd, path, server->run);

    if (error && error != -ENODATA && error != -EBUSY)
        return explain(error, "cannot read the mark of %s: %s", path, strerror(-error));
    return error == -EBUSY ? error : 0;
}

static int check_servers(const struct request *request)
{
    const uint16_t *servers = (const uint16_t *)request->tail;

    for (size_t i = 0; i < request->tail_length / sizeof *servers; i++) {
        if (servers[i] >= request->server->count)
            return -EINVAL;
    }
    return request->tail_length % sizeof *servers ? -EINVAL : 0;
}

static int open_at_home(struct request *request, struct home_open_message *message, const char *path)
{
    struct server *server = request->server;
    size_t length = request->tail_length + strlen(path);
    char *tail = must_have(malloc(length + 1));
    struct home_open_reply home;

    memcpy(mempcpy(tail, request->tail, request->tail_length), path, strlen(path) + 1);
    message->server_count = (uint32_t)(request->tail_length / sizeof(uint16_t));
    int error = peer_ask(server, file_key_home(&message->key, server->count),
                         (struct peer_message){MESSAGE_home_open, message, tail, length}, &home, sizeof home);
    free(tail);
    if (error == -EEXIST) /* Another instance was quicker. */
        return check_mark(server, request->fd, path) ? -EBUSY : -EAGAIN;
    if (error)
        return error;
    server->totals.opens += request->session->identity.role == ROLE_APPLICATION;
    error = answer_open(request, member_find(server, home.file), &message->terms, &home);
    if (!error)
        return 0;
    struct held_error held;
    error_hold(&held, error);
    peer_call(server, file_home(home.file), TO_PEER(home_close, home.file, home.open, true), NULL);
    return error_restore(&held);
}

int on_open(struct request *request, const struct open_message *message)
{
    struct server *server = request->server;
    struct opening opening = {.token = ++server->last_number, .fd = request->fd};
    struct home_open_message open = {.terms = message->terms, .token = opening.token};
    struct disk_state disk;
    char path[PATH_MAX] = "";
    bool mixed = message->terms.flags & OPEN_STAGE && message->terms.flags != OPEN_STAGE;
    int error = mixed || message->terms.flush > FLUSH_OFF ? -EINVAL : check_servers(request);

    if (!error)
        error = server->lifetime.frozen ? refuse_when_stopping() : request_check_file(request);
    if (!error)
        error = file_describe(request->fd, &open.key, &disk);
    if (error)
        return error;
    if (!S_ISREG(disk.mode))
        return -ENOTSUP;
    open.mode = disk.mode;
    error = file_current_path(request->fd, path);
    if (error == -ENAMETOOLONG) {
        log_warning("a file whose whole path has over %d bytes is not cached.", PATH_MAX - 1);
        return -ENOTSUP;
    }
    if (error && error != -ENOENT)
        return explain(error, "cannot find the path of a file: %s", strerror(-error));
    error = check_mark(server, request->fd, path);
    if (error)
        return error;

    DL_APPEND(server->openings, &opening);
    if (message->terms.flags & OPEN_WRITE)
        error = spare_descriptor(server, path);
    if (!error)
        error = open_at_home(request, &open, path);
    DL_DELETE(server->openings, &opening);
    task_wake_all(&server->passage_ended);
    return error;
}

int on_join(struct request *request, const struct join_message *message)
{
    const bool writing = message->flags & OPEN_WRITE;
    struct file_key key;
    int error = request_check_file(request);

    if (!error && writing)
        error = spare_descriptor(request->server, "a file");
    if (!error)
        error = file_describe(request->fd, &key, NULL);
    if (error)
        return error;
    struct member *member = member_find(request->server, message->file);
    if (!member || !(writing ? member->takes_writers : member->takes_readers))
        return explain(-ESTALE, "cannot join the open of a file: the rank that began it has ended");
    if (!file_key_equal(&key, &member->key))
        return explain(-ESTALE,
                       "%s is not the same file on all ranks. Put it on a file system that all nodes share",
                       member->path);
    if (writing)
        error = member_hold(member, request->fd);
    struct open_terms terms = {.flags = message->flags & ~(unsigned)OPEN_STAGE};
    return error ? error : answer_open(request, member, &terms, &(struct home_open_reply){0});
}

static void remove_handle(struct handle *handle)
{
    struct session *session = handle->session;
    struct member *member = handle->member;
    bool last_writer = writes(&handle->terms) && --member->write_handles == 0;

    if (writes(&handle->terms) && --session->write_handles == 0)
        space_count_writer(session->server, -1);
    if (--member->handles == 0)
        member_release_slot(member);
    if (member->owes_notice && (last_writer || member->handles == 0)) {
        member->owes_notice = false;
        peer_post(session->server, file_home(member->id), TO_PEER(home_notice, member->id, NOTE_IDLE));
    }
    free(handle);
}

int handle_close(struct handle *handle, bool died)
{
    struct server *server = handle->session->server;
    struct member *member = handle->member;
    struct home_close_message close = {member->id, handle->open, died};
    uint64_t conflict;
    int error = 0;

    server->closings++;
    HASH_DEL(server->handles, handle);
    DL_DELETE(handle->session->handles, handle);
    if (writes(&handle->terms))
        settle(server);
    if (writes(&handle->terms) && died) {
        /* Readers may have taken a record out of its ring that the fence had passed. */
        member_invalidate(member);
        member_commit(member, &conflict);
    }
    if (handle->terms.flags & OPEN_WRITE && handle->terms.laminate && !died)
        error = laminate_on_disk(member->fd, member->path);
    remove_handle(handle);
    int closed = close.open == 0
                     ? 0
                     : peer_call(server, file_home(close.file),
                                 (struct peer_message){MESSAGE_home_close, &close, NULL, 0}, NULL);
    if (--server->closings == 0)
        task_wake_all(&server->passage_ended);
    return closed ? closed : error;
}

int on_close(struct request *request, const struct close_message *message)
{
    struct handle *handle = handle_find(request, message->handle);

    return handle ? handle_close(handle, false) : refuse_when_stopping();
}

void handles_abandon(struct session *session)
{
    /* Keeps the session from ending while this waits. */
    session->requests++;
    while (session->handles)
        handle_close(session->handles, true); /* NOLINT(clang-analyzer-unix.Malloc) */
    if (--session->requests == 0)
        task_wake_all(&session->idle);
}

int on_commit(struct request *request, const struct commit_message *message)
{
    struct handle *handle = handle_find(request, message->handle);
    uint64_t conflict = 0;
    int error = handle ? member_commit(handle->member, &conflict) : -EBADF;

    return error ? error : reply_with(request, &conflict, sizeof conflict);
}
