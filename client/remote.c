#include "client/remote.h"

#include "client/keep_alone.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/value.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define BRIDGES_TRIED 2

/* How far through its pieces a call is. */
struct cursor {
    const struct piece *piece;
    const struct piece *end;
    uint64_t done;
};

/* What one message moves. */
struct batch {
    uint32_t count;
    uint64_t bytes;
    struct remote_span spans[REMOTE_SPANS];
    struct piece pieces[REMOTE_SPANS];
};

static uint64_t own_host(void)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host);
    return hash_name(host);
}

static uint64_t own_origin(void)
{
    return hash_bytes(own_host(), &(pid_t){getpid()}, sizeof(pid_t)) | 1;
}

/* The ranks of a node take the bridges in turn, and other processes take any. The guard has to reach the same
 * bridge as the rest of its process, for the server to know its job, so the rank is taken from the launcher's
 * variables. */
static uint64_t own_turn(void)
{
    static const char *const ranks[] = {"PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};

    for (size_t i = 0; i < sizeof ranks / sizeof *ranks; i++) {
        if (getenv(ranks[i]))
            return (own_host() >> 32) + count_in_variable(ranks[i]);
    }
    return own_origin() * 0x9e3779b97f4a7c15U >> 32;
}

static int connect_to_bridge(struct link *link, const struct settings *settings, const struct keeper *keeper,
                             struct hello_message hello, struct settings *servers)
{
    struct bridge_list *list;
    int error = bridge_list_get(settings, &list);

    if (error)
        return error;
    hello.origin = own_origin();
    const uint64_t first = own_turn();
    error = run_has_roster(settings->state_dir, list->run) ? -ECONNREFUSED : -ENOENT;
    for (uint64_t i = 0; error == -ECONNREFUSED && i < min_u64(BRIDGES_TRIED, list->count); i++) {
        struct bridge bridge = {.address = list->addresses[(first + i) % list->count],
                                .timeout = settings->peer_timeout};

        memcpy(bridge.secret, list->secret, SECRET_BYTES);
        error = link_open_remote(link, keeper, &bridge, &hello, servers);
    }
    free(list);
    return error;
}

int connect_here_or_remote(struct link *link, const struct settings *settings, const struct keeper *keeper,
                           const char *folder, const struct hello_message *hello, struct settings *servers)
{
    const int error = folder ? link_open(link, keeper, folder, hello, servers) : -ENOENT;

    if (error != -ENOENT && error != -ECONNREFUSED)
        return error;
    /* A bridge that acts for a remote process never goes through another bridge. */
    return hello->origin ? -ENOENT : connect_to_bridge(link, settings, keeper, *hello, servers);
}

int remote_attach(struct client *client)
{
    const struct settings *settings = &client->settings;
    const int error = client->is_known_to_bridge
                          ? 0
                          : link_call(&client->link,
                                      CALL(remote_settings, settings->max_lag, settings->flush_interval,
                                           settings->wait_at_exit),
                                      NULL);

    if (!error)
        client->is_known_to_bridge = true;
    return error;
}

static int open_at_bridge(struct client_file *file, struct call call)
{
    struct remote_reply reply;
    struct answer answer = {.fields = &reply, .size = sizeof reply, .wants_tail = true};
    int error = link_call_with_path(&file->client->link, call, file->fd, &answer);

    if (error)
        return error;
    if (answer.tail_length < sizeof *file->ticket) {
        free(answer.tail);
        return -EPROTO;
    }
    free(file->ticket);
    file->ticket = answer.tail;
    file->handle = reply.value;
    file->remote_flags = (uint32_t)reply.flags;
    return 0;
}

static int examine(const struct client_file *file, struct file_facts *facts)
{
    const int error = file->fd < 0 ? file->fd : file_examine(file->fd, facts);

    if (error)
        return explain(error, "cannot open %s: %s", file->path, error_text(error));
    return S_ISREG(facts->disk.mode) ? 0 : -ERR_NOT_CACHEABLE;
}

int remote_lead(struct client_file *file, const struct open_request *request)
{
    const struct ticket *ticket = file->ticket;
    struct file_facts facts;
    const int error = examine(file, &facts);

    if (error)
        return error;
    const struct open_terms terms = {.stripes = request->stripes,
                                     .flags = ticket->flags & ~(unsigned)(OPEN_CREATE | OPEN_EXCLUSIVE),
                                     .flush = ticket->flush,
                                     .consistency = ticket->consistency,
                                     .laminate = file->laminate,
                                     .coupled = request->coupled,
                                     .kind = (uint8_t)file->kind,
                                     .wants_copy = ticket->wants_copy};
    const size_t count = request->servers ? request->server_count : 0;
    struct call call = CALL(remote_open, facts.key, terms, ticket->tier, (uint32_t)count);
    call.tail = request->servers;
    call.tail_length = count * sizeof *request->servers;
    return open_at_bridge(file, call);
}

int remote_join(struct client_file *file)
{
    struct file_facts facts;
    const int error = examine(file, &facts);

    if (error)
        return error;
    struct call call =
        CALL(remote_join, facts.key, (uint32_t)(sizeof *file->ticket + file->ticket->head_length));
    call.tail = client_ticket(file, &call.tail_length);
    return open_at_bridge(file, call);
}

/* Passes over the pieces that are used up. */
static bool is_at_end(struct cursor *cursor)
{
    while (cursor->piece < cursor->end && cursor->done == cursor->piece->length * cursor->piece->count) {
        cursor->piece++;
        cursor->done = 0;
    }
    return cursor->piece == cursor->end;
}

static void fill_batch(struct batch *batch, struct cursor *cursor, uint64_t most)
{
    batch->count = 0;
    batch->bytes = 0;
    while (batch->count < REMOTE_SPANS && batch->bytes < most && !is_at_end(cursor)) {
        const struct piece part = piece_front(cursor->piece, cursor->done, most - batch->bytes);

        batch->spans[batch->count] = (struct remote_span){part.offset, part.length, part.count, part.stride};
        batch->pieces[batch->count++] = part;
        batch->bytes += part.length * part.count;
        cursor->done += part.length * part.count;
    }
}

static struct call with_spans(struct call call, const struct batch *batch)
{
    call.tail = batch->spans;
    call.tail_length = batch->count * sizeof *batch->spans;
    return call;
}

/* Sends or receives the first `length` bytes of the batch. */
static int move_bytes(struct channel *channel, const struct batch *batch, uint64_t length, bool sends)
{
    int error = 0;

    for (const struct piece *piece = batch->pieces; !error && length > 0; piece++) {
        const bool is_dense = piece->memory_stride == (int64_t)piece->length;

        for (uint64_t i = 0; !error && length > 0 && i < (is_dense ? 1 : piece->count); i++) {
            char *memory = piece->memory + (int64_t)i * piece->memory_stride;
            const uint64_t part = min_u64(length, is_dense ? piece->length * piece->count : piece->length);

            error = sends ? channel_put(channel, memory, part) : channel_read(channel, memory, part);
            length -= part;
        }
    }
    return error;
}

/* `most` is how many bytes may follow the reply. */
static int await_reply(struct client_file *file, struct channel *channel, uint64_t most,
                       struct remote_reply *reply)
{
    struct wire_header header;
    int error = channel_flush(channel);

    error = error ? error : channel_await(channel, &header, NULL);
    if (!error && (header.length < sizeof *reply || header.length - sizeof *reply > most)) {
        channel->broken = true;
        return explain(-EPROTO, "the bridge's reply has a wrong length");
    }
    error = error ? error : channel_read(channel, reply, sizeof *reply);
    if (!error)
        file->remote_flags = (uint32_t)reply->flags;
    return error ? error : (int)(header.length - sizeof *reply);
}

/* One call's progress. */
struct transfer {
    struct client_file *file;
    struct channel *channel;
    struct cursor cursor;
    struct batch *batch;
    uint64_t result;
};

/* Only the last message waits for a reply, so the bridge stores one while the next travels. */
static int write_batches(struct transfer *transfer, bool is_append)
{
    struct channel *channel = transfer->channel;
    const struct batch *batch = transfer->batch;
    struct remote_reply reply = {0};
    int error = 0;

    for (bool is_last = false; !error && !is_last;) {
        fill_batch(transfer->batch, &transfer->cursor, REMOTE_WRITE_BYTES);
        is_last = is_at_end(&transfer->cursor);
        if (is_append && !is_last)
            return -ERR_DEMOTED;
        error = channel_begin(
            channel, with_spans(CALL(remote_write, transfer->file->handle, batch->count, is_append), batch),
            batch->bytes, is_last);
        error = error ? error : move_bytes(channel, batch, batch->bytes, true);
    }
    error = error ? error : await_reply(transfer->file, channel, 0, &reply);
    transfer->result = reply.value;
    return error;
}

static int read_batches(struct transfer *transfer)
{
    struct channel *channel = transfer->channel;
    const struct batch *batch = transfer->batch;
    struct remote_reply reply;

    while (!is_at_end(&transfer->cursor)) {
        fill_batch(transfer->batch, &transfer->cursor, REMOTE_READ_BYTES);
        int error = channel_begin(
            channel, with_spans(CALL(remote_read, transfer->file->handle, batch->count), batch), 0, 1);
        const int got = error ? error : await_reply(transfer->file, channel, batch->bytes, &reply);
        error = got < 0 ? got : move_bytes(channel, batch, (uint64_t)got, false);
        if (error)
            return error;
        transfer->result += (uint64_t)got;
        if ((uint64_t)got < batch->bytes)
            break;
    }
    return 0;
}

enum way { READS, WRITES, APPENDS };

static int run_transfer(struct client_file *file, const struct piece *pieces, size_t count, enum way way,
                        uint64_t *result)
{
    struct link *link = &file->client->link;
    struct transfer transfer = {
        .file = file, .cursor = {pieces, pieces + count, 0}, .batch = malloc(sizeof(struct batch))};
    int error = transfer.batch ? link_acquire(link, &transfer.channel) : -ENOMEM;

    if (!error) {
        error = way == READS ? read_batches(&transfer) : write_batches(&transfer, way == APPENDS);
        link_release(link, transfer.channel);
    }
    free(transfer.batch);
    *result = error ? 0 : transfer.result;
    return error;
}

int remote_write(struct client_file *file, const struct piece *pieces, size_t count)
{
    return run_transfer(file, pieces, count, WRITES, &(uint64_t){0});
}

int remote_append(struct client_file *file, struct piece *pieces, size_t count)
{
    uint64_t end;

    for (size_t i = 0; i < count; i++)
        pieces[i].offset = 0;
    const int error = run_transfer(file, pieces, count, APPENDS, &end);
    for (size_t i = 0; !error && i < count; end += pieces[i++].length)
        pieces[i].offset = end;
    return error;
}

int remote_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done)
{
    return run_transfer(file, pieces, count, READS, done);
}

int remote_call(struct client_file *file, enum remote_call call, uint64_t clock, uint64_t *value)
{
    struct remote_reply reply;
    struct answer answer = {.fields = &reply, .size = sizeof reply, .wants_tail = true};
    const int error = link_call(&file->client->link, CALL(remote_file, file->handle, clock, call), &answer);

    if (error)
        return error;
    file->remote_flags = (uint32_t)reply.flags;
    if (value)
        *value = reply.value;
    client_tell(file->client, answer.tail);
    return 0;
}

int remote_catch_up(struct client *client, int fd, const struct looking *looking)
{
    struct file_facts here;
    struct disk_state there;
    int error = file_examine(fd, &here);

    if (error || !S_ISREG(here.disk.mode))
        return error == -ENOENT ? -ESTALE : error;
    error = link_call_with_path(&client->link, CALL(remote_look, here.key), fd, ANSWER(there));
    if (error == -EXDEV || (error == -ESTALE && (!looking || looking->is_last)))
        return 0;
    if (!error && (there.size != here.disk.size || there.mtime_ns != here.disk.mtime_ns ||
                   there.ctime_ns != here.disk.ctime_ns))
        file_renew_and_wait(fd);
    return error;
}
