#include "client/draft.h"

#include "client/deferred.h"
#include "client/draft_state.h"
#include "common/direct_calls.h"
#include "common/file_time.h"
#include "common/log.h"
#include "common/stamp.h"
#include "store/draft.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#define MOST_WRITES 1024 /* A write to a draft may cost a message, so after this many it is made real. */

int client_adopt_draft(struct client *client, const struct name_request *request,
                       const struct name_reply *reply, struct client_file **file)
{
    const unsigned access = request->terms.flags & O_ACCMODE;
    struct open_draft *draft = client->link.keeper->allocate(1, sizeof *draft + strlen(request->path) + 1);

    if (!draft) {
        link_post(&client->link, CALL(draft_call, reply->handle, {.action = DRAFT_CLOSE}));
        return -ENOMEM;
    }
    draft->file = (struct client_file){.client = client,
                                       .ticket = &draft->ticket,
                                       .path = memcpy(draft + 1, request->path, strlen(request->path)),
                                       .fd = -1,
                                       .kind = request->terms.kind,
                                       .handle = reply->handle,
                                       .remote_flags = SLOT_WRITABLE,
                                       .draft = draft};
    draft->opened = reply->status;
    if (reply->head && client->memory)
        draft->head = (struct granted_head *)client_chunk_memory(client, reply->head - 1);
    draft->ticket.flags = (access == O_WRONLY ? 0 : OPEN_READ) | (access == O_RDONLY ? 0 : OPEN_WRITE);
    draft->ticket.flush = request->terms.flush;
    pthread_mutex_init(&draft->leaving, NULL);
    *file = &draft->file;
    return 0;
}

struct client_file *draft_real(const struct client_file *file)
{
    return file->draft->real;
}

bool client_is_draft(const struct client_file *file)
{
    return file->draft && !file->draft->real;
}

int draft_skip(const struct client_file *file)
{
    return file->draft->real ? -ERR_MADE_REAL : 0;
}

/* `bytes` go with a write, and take what a read brings. */
static int ask(struct client_file *file, struct draft_terms terms, char *bytes, struct draft_reply *reply)
{
    const bool sends = terms.action == DRAFT_WRITE || terms.action == DRAFT_APPEND;
    struct call call = CALL(draft_call, file->handle, terms);
    struct answer answer = {.fields = reply, .size = sizeof *reply};

    if (file->draft->real)
        return -ERR_MADE_REAL;
    if (sends) {
        call.tail = bytes;
        call.tail_length = terms.length;
    } else if (terms.action == DRAFT_READ) {
        answer.tail = bytes;
        answer.tail_length = terms.length;
    }
    const int error =
        client_is_live(file->client) ? link_call(&file->client->link, call, &answer) : link_lost();
    return error == -ERR_MADE_REAL || error == -ERR_NEEDS_REAL ? draft_leave(file) : error;
}

int client_draft_call(struct client_file *file, struct draft_terms terms, struct draft_status *status)
{
    struct draft_reply reply = {0};
    const int error = file->draft ? ask(file, terms, NULL, &reply) : -ERR_MADE_REAL;

    if (!error)
        *status = reply.status;
    return error;
}

/* Whether the pieces are few and small enough. If they are, counts them. */
static bool takes_writes(struct client_file *file, const struct piece *pieces, size_t count)
{
    uint64_t runs = 0;

    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        runs += piece->count;
        if (piece->count > MOST_WRITES || piece->length > DRAFT_BYTES)
            return false;
    }
    return atomic_fetch_add(&file->draft->writes, runs) + runs <= MOST_WRITES;
}

static void count_bytes(const struct client_file *file, uint64_t bytes, bool is_write)
{
    struct ring *ring = file->client->ring;
    const bool is_local = file->draft->opened.id >> ID_NUMBER_BITS == (uint64_t)client_server(file->client);

    if (ring)
        counter_add(is_write ? &ring->counters.written[TIER_DRAM]
                             : &ring->counters.read[is_local ? READ_LOCAL : READ_REMOTE],
                    bytes);
}

/* Appends without a message, if the grant and the slot allow. `offset` is where the caller wants the bytes,
 * or UINT64_MAX for anywhere; it gets where they went. Signals are blocked, since a handler could wait for
 * the server while the server waits for this append. */
static bool append_as_granted(struct client_file *file, const struct piece *piece, uint64_t *offset)
{
    struct granted_head *granted = file->draft->head;
    const uint64_t grant = grant_for(client_run(file->client), file->draft->opened.id);
    sigset_t all;
    sigset_t before;
    bool fits = false;

    if (!granted || piece->count != 1 || granted->grant != grant || !control_is_live(file->client->control))
        return false;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (atomic_compare_exchange_strong(&granted->grant, &(uint64_t){grant}, grant | GRANT_IN_USE)) {
        struct draft_head *head = &granted->head;

        fits = (*offset == head->size || *offset == UINT64_MAX) &&
               piece->length <= (1U << head->room_bits) - head->size;
        if (fits) {
            *offset = head->size;
            memcpy(client_chunk_memory(file->client, head->bytes) + head->size, piece->memory, piece->length);
            head->mtime_ns = head->ctime_ns = file_clock_ns();
            __atomic_store_n(&head->size, head->size + (uint32_t)piece->length, __ATOMIC_RELEASE);
        }
        granted->grant = grant;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    count_bytes(file, fits ? piece->length : 0, true);
    return fits;
}

/* If the draft is made real half way, the caller writes all pieces again, to the real file. */
int draft_write(struct client_file *file, const struct piece *pieces, size_t count)
{
    struct draft_reply reply = {0};

    if (count == 1 && pieces->length > 0 && pieces->offset <= DRAFT_BYTES && !file->draft->real &&
        append_as_granted(file, pieces, &(uint64_t){pieces->offset}))
        return 0;
    int error = draft_skip(file) ?: takes_writes(file, pieces, count) ? 0 : draft_leave(file);

    for (const struct piece *piece = pieces; !error && piece < pieces + count; piece++) {
        for (uint64_t i = 0; !error && piece->length > 0 && i < piece->count; i++) {
            error = ask(
                file,
                (struct draft_terms){DRAFT_WRITE, .offset = piece->offset + i * piece->stride, piece->length},
                piece->memory + (int64_t)i * piece->memory_stride, &reply);
            count_bytes(file, error ? 0 : piece->length, true);
        }
    }
    return error;
}

int draft_append(struct client_file *file, struct piece *pieces, size_t count)
{
    struct draft_reply reply = {0};
    uint64_t length = 0;

    pieces->offset = UINT64_MAX;
    if (count == 1 && !file->draft->real && append_as_granted(file, pieces, &pieces->offset))
        return 0;
    for (size_t i = 0; i < count; i++)
        length += pieces[i].length;
    if (draft_skip(file) || !takes_writes(file, &(struct piece){.length = length, .count = 1}, 1))
        return draft_leave(file);
    char *joined = count == 1 ? NULL : malloc(length);
    if (count != 1 && !joined)
        return -ENOMEM;
    for (size_t i = 0, at = 0; joined && i < count; at += pieces[i++].length)
        memcpy(joined + at, pieces[i].memory, pieces[i].length);
    const int error =
        ask(file, (struct draft_terms){DRAFT_APPEND, .length = length}, joined ?: pieces->memory, &reply);
    for (size_t i = 0; !error && i < count; reply.offset += pieces[i++].length)
        pieces[i].offset = reply.offset;
    count_bytes(file, error ? 0 : length, true);
    free(joined);
    return error;
}

int draft_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done)
{
    struct draft_reply reply = {0};
    uint64_t total = 0;
    bool is_at_end = false;

    for (const struct piece *piece = pieces; !is_at_end && piece < pieces + count; piece++) {
        for (uint64_t i = 0; !is_at_end && i < piece->count; i++) {
            const uint64_t offset = piece->offset + i * piece->stride;
            const int error = ask(file, (struct draft_terms){DRAFT_READ, .offset = offset, piece->length},
                                  piece->memory + (int64_t)i * piece->memory_stride, &reply);
            if (error)
                return error;
            const uint64_t got =
                offset < reply.status.size ? min_u64(piece->length, reply.status.size - offset) : 0;
            total += got;
            is_at_end = got < piece->length;
        }
    }
    count_bytes(file, total, false);
    *done = total;
    return 0;
}

int draft_size(struct client_file *file, uint64_t *size)
{
    struct draft_reply reply = {0};
    const int error = ask(file, (struct draft_terms){.action = DRAFT_LOOK}, NULL, &reply);

    *size = error ? 0 : reply.status.size;
    return error;
}

int draft_resize(struct client_file *file, uint64_t size, bool grow_only)
{
    return ask(file, (struct draft_terms){DRAFT_RESIZE, grow_only, .length = size}, NULL,
               &(struct draft_reply){0});
}

int draft_sync(struct client_file *file)
{
    return file->ticket->flags & OPEN_WRITE
               ? ask(file, (struct draft_terms){.action = DRAFT_SYNC}, NULL, &(struct draft_reply){0})
               : draft_skip(file);
}

/* The pointer can stay in this process, since the open of a draft has no other rank. */
int draft_pointer(struct client_file *file, int64_t amount, bool sets, int64_t *before)
{
    pthread_mutex_lock(&file->draft->leaving);
    const int error = draft_skip(file);
    *before = file->draft->pointer;
    if (!error)
        file->draft->pointer = sets ? amount : *before + amount;
    pthread_mutex_unlock(&file->draft->leaving);
    return error;
}

/* The cache drops a deleted file at its last close, and does not count the opens of its draft that have yet
 * to move to it. Those find its bytes on the disk. */
static void demote_if_deleted(struct client_file *real)
{
    struct stat status;

    if (real->ticket->flags & OPEN_WRITE && direct_fstat(real->fd, &status) == 0 && status.st_nlink == 0)
        client_act(real->client, real->fd, FILE_DEMOTE, 0, NULL);
}

/* With one server the close needs no reply, since what any process asks next queues behind its message. */
int draft_close(struct client_file *file)
{
    struct open_draft *draft = file->draft;
    struct client *client = file->client;
    const struct call call = CALL(draft_call, file->handle, {.action = DRAFT_CLOSE});
    const bool is_real = draft->real != NULL;

    if (draft->hidden)
        client_delete(client, draft->hidden);
    else if (is_real && draft->may_be_shared)
        demote_if_deleted(draft->real);
    const int error = is_real ? client_close(draft->real) : 0;
    const int closed = !client_is_live(client) ? (is_real ? 0 : link_lost())
                       : is_real || client_is_alone(client) || !(draft->ticket.flags & OPEN_WRITE)
                           ? link_post(&client->link, call)
                           : link_call(&client->link, call, NULL);
    free(draft->hidden);
    client->link.keeper->free(draft);
    return is_real ? error : closed;
}
