/* Opens and closes files in the cache, as the leader of an open or as a rank that joins it. */
#include "client/demoted.h"
#include "client/draft.h"
#include "client/fresh.h"
#include "client/proxy.h"
#include "client/real_file.h"
#include "client/remote.h"
#include "client/state.h"

#include "client/lost_file.h"
#include "common/direct_calls.h"
#include "common/log.h"

#include <stdlib.h>
#include <string.h>

/* `fd` may be an error. */
static void replace_descriptor(struct client_file *file, int fd)
{
    if (file->fd >= 0)
        file->client->link.keeper->close(file->fd);
    file->fd = file->client->link.keeper->hide(fd);
}

static void file_free(struct client_file *file)
{
    replace_descriptor(file, -1);
    if (file->writing_fd >= 0)
        file->client->link.keeper->close(file->writing_fd);
    extent_cache_release(&file->extent_cache);
    free(file->ahead.bytes);
    free(file->ticket);
    free(file->path);
    free(file);
}

void proxy_forget(struct client_file *file)
{
    file_free(file);
}

static int file_make(struct client *client, const char *path, size_t ticket_size, struct client_file **result)
{
    int error = client_attach(client);
    if (error)
        return error;
    struct client_file *file = calloc(1, sizeof *file);
    if (!file)
        return -ENOMEM;
    file->client = client;
    file->fd = -1;
    file->writing_fd = -1;
    file->known_to_fit = GIB;
    file->path = strdup(path);
    file->ticket = calloc(1, ticket_size);
    if (!file->path || !file->ticket) {
        file_free(file);
        return -ENOMEM;
    }
    *result = file;
    return 0;
}

/* The server of a writer keeps the real file open, for the flush. */
static int announce(struct client_file *file, struct call call, struct open_reply *reply)
{
    struct answer answer = {.fields = reply, .size = sizeof *reply, .wants_tail = true};
    int error =
        link_call_about(&file->client->link, call, file->fd, file->ticket->flags & OPEN_WRITE, &answer);

    if (error)
        return error;
    file->handle = reply->handle;
    file->slot_number = (uint32_t)reply->slot;
    file->slot = &file->client->control->slots[reply->slot];
    extent_cache_adopt(&file->extent_cache, reply, answer.tail, answer.tail_length);
    return 0;
}

/* Between the open and its announcement, another process may have deleted or replaced the file, and the cache
 * dropped its bytes. `error` is the announcement's. */
static bool has_come_too_late(const struct client_file *file, const struct open_message *message, int error)
{
    const bool may_be_dropped =
        error ? error == -ERR_MARK_TAKEN
              : message->facts.disk.links == 0 || (message->is_marked && !client_is_marked(file));

    return may_be_dropped && !path_leads_to(AT_FDCWD, file->path, 0, file->fd);
}

static int announce_as_leader(struct client_file *file, const struct open_request *request)
{
    struct ticket *ticket = file->ticket;
    const struct settings *settings = &file->client->settings;
    struct open_message message = {.terms = {request->stripes, settings->max_lag, ticket->flags,
                                             ticket->flush, ticket->consistency, file->laminate,
                                             request->coupled, settings->wait_at_exit, (uint8_t)file->kind,
                                             ticket->wants_copy},
                                   .server_count = request->servers ? (uint32_t)request->server_count : 0};
    const size_t list_bytes = message.server_count * sizeof *request->servers;
    struct open_reply reply;
    char *tail = malloc(list_bytes + PATH_MAX);

    if (!tail)
        return -ENOMEM;
    char *path = request->servers ? mempcpy(tail, request->servers, list_bytes) : tail;
    int error = real_file_describe(file, &message, path);
    if (!error)
        error = announce(file, (struct call){MESSAGE_open, &message, tail, list_bytes + strlen(path), NULL},
                         &reply);
    if (request->path && !request->found && !(request->flags & OPEN_EXCLUSIVE) &&
        has_come_too_late(file, &message, error)) {
        error = error ? 0 : link_call(&file->client->link, CALL(close, file->handle), NULL);
        error = error ? error : -ERR_OUTDATED;
        extent_cache_release(&file->extent_cache);
    }
    /* Another instance may have been quicker. */
    if (error == -ERR_MARK_TAKEN && real_file_check_mark(file, path, &message.is_marked) == -EBUSY)
        error = -EBUSY;
    if (!error)
        ticket->home = reply.home;
    free(tail);
    return error;
}

int client_announce(struct client_file *file)
{
    int error = 0;

    if (!file->delegated)
        return 0;
    pthread_mutex_lock(&file->client->read_lock);
    if (file->delegated && (error = announce_as_leader(file, &(struct open_request){0})) == 0)
        delegated_return(file);
    pthread_mutex_unlock(&file->client->read_lock);
    return error;
}

/* Puts the file's first bytes in the ticket. Every rank of an HDF5 program starts by reading the superblock,
 * and this spares its holder those reads. */
static void add_head(struct client_file *file)
{
    struct piece head = {.length = HEAD_BYTES, .memory = file->ticket->head, .count = 1};
    uint64_t done;

    if (file->ticket->home.epoch != 0 && client_read(file, &head, 1, &done) == 0)
        file->ticket->head_length = (uint32_t)done;
}

/* On NFS the open itself has renewed the node's view. */
static int catch_up(const struct client_file *file, const struct looking *looking)
{
    if (file->fd < 0 || client_is_alone(file->client))
        return 0;
    const int error =
        client_catch_up(file->client, file->fd, looking, traits_of(file->fd).coherence == TIMED);
    return error ? explain(error, "cannot open %s: %s", file->path, error_text(error)) : 0;
}

/* The home promotes only a file that nobody has open in the cache, so this open is made anew. */
static int try_to_promote(struct client_file *file, const struct open_request *request)
{
    struct client *client = file->client;

    if (request->stays_demoted || !(request->flags & (OPEN_WRITE | OPEN_STAGE)) ||
        !is_sole_descriptor(file->fd))
        return 0;
    int error = link_call(&client->link, CALL(close, file->handle), NULL);
    if (!error)
        error = client_act(client, file->fd, FILE_PROMOTE, file->ticket->home.demotion, NULL);
    extent_cache_release(&file->extent_cache);
    return error ? error : announce_as_leader(file, request);
}

static int try_to_lead(struct client_file *file, const struct open_request *request,
                       const struct looking *looking)
{
    const bool has_made_it = file->fd >= 0 && request->flags & OPEN_EXCLUSIVE;

    if (!has_made_it)
        replace_descriptor(file, -1);
    const int fd = real_file_open(file->client, request, &file->is_new);
    if (fd != -EEXIST || !has_made_it)
        replace_descriptor(file, fd);
    int error = catch_up(file, looking);
    if (!error && is_remote(file))
        return remote_lead(file, request);
    if (error || (request->alone && request->flags == OPEN_READ && !request->coupled && delegated_open(file)))
        return error;
    error = announce_as_leader(file, request);
    return error || file->ticket->home.demotion == 0 ? error : try_to_promote(file, request);
}

/* NFS also remembers that a name was not there. */
static bool may_be_stale(int error, int fd, const struct looking *looking)
{
    if (error == -ENOENT && fd < 0)
        return looking->deadline == 0 && folder_renew(looking->folder, looking->path) == CLOSE_TO_OPEN;
    return error == -ESTALE || error == -ENOENT;
}

static int lead(struct client_file *file, const struct open_request *request, struct looking *looking)
{
    int error;

    do
        error = try_to_lead(file, request, looking);
    while (error == -ERR_OUTDATED || (may_be_stale(error, file->fd, looking) && look_again(looking)));
    return error;
}

int client_open(struct client *client, const struct open_request *request, struct client_file **result)
{
    const struct settings *hinted = request->settings ? request->settings : &client->settings;
    const struct settings *base = &client->settings;
    const bool with_head = request->server_count > 1 && request->flags == OPEN_READ;
    struct client_file *file;

    /* The file would be left empty and without a mark, and so pass for whole. */
    if (request->flags & OPEN_CREATE && !client_is_live(client))
        return link_lost();
    int error = file_make(client, request->path, sizeof(struct ticket) + (with_head ? HEAD_BYTES : 0), &file);
    if (error)
        return error;
#define CHOSEN(name) (hinted->source.name != SOURCE_DEFAULT ? hinted : base)->name
    struct ticket *ticket = file->ticket;
    ticket->flags = request->flags;
    ticket->flush = (uint8_t)CHOSEN(flush);
    ticket->consistency = (uint8_t)CHOSEN(consistency);
    ticket->tier = (uint8_t)CHOSEN(tier);
    ticket->wants_copy = CHOSEN(copies) > 1 && request->flags & OPEN_WRITE && ticket->flush != FLUSH_OFF;
    file->laminate = CHOSEN(laminate);
#undef CHOSEN
    file->leads = true;
    file->kind = request->kind;
    struct looking looking = {.folder = AT_FDCWD, .path = request->path};
    error = lead(file, request, &looking);
    if (error == -EBUSY && request->flags & OPEN_CREATE && request->flags & OPEN_WRITE &&
        lost_file_move_aside(file->fd, base->state_dir))
        error = lead(file, request, &looking);
    if (error) {
        file_free(file);
        return error;
    }
    if (request->flags & OPEN_STAGE && client_is_demoted(file)) {
        client_close(file);
        return explain(-EBUSY, "cannot stage %s: a program may be using it past the cache", request->path);
    }
    if (request->flags & OPEN_WRITE)
        client->has_written = true;
    if (with_head && !is_remote(file))
        add_head(file);
    *result = file;
    return 0;
}

int client_open_settled(const struct client_file *like, int fd, struct client_file **result)
{
    struct client_file *file;
    int error = file_make(like->client, like->path, sizeof(struct ticket), &file);

    if (error)
        return error;
    file->ticket->flags = like->ticket->flags;
    file->kind = like->kind;
    file->is_settled = true;
    replace_descriptor(file, file_reopen(fd, O_RDONLY));
    error = file->fd < 0 ? file->fd : 0;
    if (error)
        file_free(file);
    else
        *result = file;
    return error;
}

const void *client_ticket(const struct client_file *file, size_t *length)
{
    *length = sizeof *file->ticket + file->ticket->head_length;
    return file->ticket;
}

/* The server knows the right file, so no name has to be taken for stale. */
static int try_to_join(struct client_file *file)
{
    struct open_reply reply;
    struct file_facts facts = {0};
    int fd = direct_open(AT_FDCWD, file->path, O_RDONLY | O_NONBLOCK, 0);

    if (fd == -EACCES && !(file->ticket->flags & OPEN_READ))
        fd = direct_open(AT_FDCWD, file->path, O_PATH, 0);
    replace_descriptor(file, fd);
    if (is_remote(file))
        return remote_join(file);
    int error = real_file_examine(file, &facts);
    error = error ? error
                  : announce(file,
                             CALL(join, file->ticket->home.file, facts, file->ticket->flags,
                                  file->client->settings.wait_at_exit),
                             &reply);
    file->is_unrenewed = !error && facts.traits.coherence == TIMED && client_server_count(file->client) > 1;
    return error;
}

static bool ticket_is_sound(const void *bytes, size_t length)
{
    struct ticket ticket;

    if (length < sizeof ticket || length > TICKET_MAX)
        return false;
    memcpy(&ticket, bytes, sizeof ticket);
    return ticket.head_length == length - sizeof ticket && ticket.tier < TIER_COUNT;
}

int client_join(struct client *client, const char *path, const void *ticket, size_t length,
                struct client_file **result)
{
    struct client_file *file;
    int error = !ticket_is_sound(ticket, length) ? -EINVAL : file_make(client, path, length, &file);

    if (error)
        return error;
    memcpy(file->ticket, ticket, length);
    struct looking looking = {.folder = AT_FDCWD, .path = path};
    do
        error = try_to_join(file);
    while ((error == -ESTALE || error == -ENOENT || error == -EXDEV) && look_again(&looking));
    if (error)
        file_free(file);
    else
        *result = file;
    return error;
}

static int close_at_server(struct client_file *file)
{
    struct client *client = file->client;
    const unsigned flags = file->ticket->flags;
    uint64_t clock;
    int error = client_publish(file, &clock);

    if (!error && file->leads && flags & OPEN_WRITE && file->laminate)
        error = client_make_read_only(file->fd);
    /* With one server, what any process asks next queues behind this message. */
    bool must_wait = client_server_count(client) > 1 || client->is_proxy ||
                     (file->leads && flags & OPEN_WRITE &&
                      (file->ticket->flush == FLUSH_SYNC || file->ticket->wants_copy || file->laminate ||
                       isfinite(client->settings.max_lag))) ||
                     flags & OPEN_STAGE;
    int closed = 0;
    if (file->delegated)
        delegated_return(file);
    else
        closed = must_wait ? client_call_and_tell(client, CALL(close, file->handle))
                           : link_post(&client->link, CALL(close, file->handle));
    return closed ? closed : error;
}

int client_close(struct client_file *file)
{
    if (file->draft)
        return draft_close(file);
    const int error = is_remote(file) ? remote_call(file, REMOTE_CLOSE, 0, NULL) : close_at_server(file);
    file_free(file);
    return error;
}

struct stripe_hints client_stripes(const struct client_file *file)
{
    return file->ticket->home.stripes;
}

int client_descriptor(const struct client_file *file)
{
    return as_it_is(file)->fd;
}
