#include "client/fetch.h"

#include "client/state.h"
#include "common/direct_calls.h"
#include "common/log.h"
#include "common/whole_io.h"
#include "store/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LIST_ITEMS 4096
#define REQUEST_BYTES TRAY_BYTES
#define IN_FLIGHT INBOX_TRAYS
#define TRAY_FROM (64 * KIB)
/* A piece this large is asked for by itself, so that its server can send it straight from the pool. */
#define ALONE_FROM (256 * KIB)

/* Items of the list that one request asks one server for. */
struct group {
    const struct wanted *items;
    size_t count;
    uint64_t bytes;
    int place; /* This is its index among the groups in flight, and so that of its tray. */
};

struct fetch {
    struct client_file *file;
    struct channel *channel;
    bool direct;
    bool must_repeat; /* A direct read found other bytes than it was told. */
    struct range *ranges;
    char *buffer;
};

static uint64_t length_of(const struct wanted *item)
{
    return item->range.end - item->range.start;
}

static struct counters *counters_of(const struct fetch *fetch)
{
    return &fetch->file->client->ring->counters;
}

static int shared_log(struct client *client, int server)
{
    char path[PATH_MAX];
    int place = server % SHARED_LOGS;

    if (client->shared_logs[place].server == server)
        return client->shared_logs[place].fd;
    log_file_path(path, client->settings.bb_dir, client_run(client), server, tier_name(TIER_BB));
    int fd = client->link.keeper->hide(direct_open(AT_FDCWD, path, O_RDONLY, 0));
    if (fd < 0)
        return fd;
    if (client->shared_logs[place].server >= 0)
        client->link.keeper->close(client->shared_logs[place].fd);
    /* A new descriptor may get the old one's number, so the reader must forget what it has remembered. */
    client->direct_reads++;
    client->shared_logs[place].server = server;
    client->shared_logs[place].fd = fd;
    return fd;
}

static int fill_gap(struct fetch *fetch, int server, const struct fetch_gap *gap, char *into)
{
    struct client_file *file = fetch->file;
    struct client *client = file->client;

    if (gap->log_position == UINT64_MAX) {
        int64_t got = client_read_disk(file, into, gap->length, gap->offset);
        if (got < 0)
            return explain((int)got, "cannot read %s: %s", file->path, error_text((int)got));
        memset(into + got, 0, gap->length - (uint64_t)got);
        counter_add(&counters_of(fetch)->read[READ_PFS], gap->length);
        return 0;
    }
    struct log_span span = {shared_log(client, server), gap->log_position, gap->length,
                            file->ticket->home.file,    gap->offset,       0};
    span.version = ~client->direct_reads;
    if (span.fd >= 0 && log_read(&client->readers[file->kind], span, into) == 0)
        counter_add(&counters_of(fetch)->read[READ_SHARED], gap->length);
    else
        fetch->must_repeat = true;
    return 0;
}

/* Receives a reply's bytes from its tray in the inbox, or else from the socket. The gaps that the server left
 * out are read directly from the logs that hold them. */
static int receive_bytes(struct fetch *fetch, const struct group *group, const struct fetch_gap *gaps,
                         const struct fetch_reply *reply, char *into)
{
    struct client *client = fetch->file->client;
    const int server = group->items->server;
    const enum read_kind kind = server == client_server(client) ? READ_LOCAL : READ_REMOTE;
    const char *tray = reply->in_tray ? client->inbox + group->place * TRAY_BYTES : NULL;
    uint64_t at = 0;
    int error = 0;

    for (uint32_t i = 0; i <= reply->gap_count; i++) {
        uint64_t end = i < reply->gap_count ? gaps[i].position : group->bytes;
        int lost = tray ? 0 : channel_read(fetch->channel, into + at, end - at);
        if (lost)
            return lost;
        if (tray && client_copy_out(client, into + at, tray, end - at))
            stream_fence();
        if (tray)
            tray += end - at;
        counter_add(&counters_of(fetch)->read[kind], end - at);
        at = i < reply->gap_count ? end + gaps[i].length : end;
    }
    client->direct_reads++;
    for (uint32_t i = 0; error == 0 && i < reply->gap_count; i++)
        error = fill_gap(fetch, server, &gaps[i], into + gaps[i].position);
    return error;
}

static int receive_group(struct fetch *fetch, const struct group *group)
{
    struct fetch_reply reply;
    int error = channel_read(fetch->channel, &reply, sizeof reply);

    if (error)
        return error;
    if (group->count > 1 && !fetch->buffer)
        fetch->buffer = malloc(REQUEST_BYTES);
    char *into = group->count > 1 ? fetch->buffer : group->items->memory;
    struct fetch_gap *gaps = malloc((reply.gap_count + 1) * sizeof *gaps);
    if (!into || !gaps) {
        free(gaps);
        fetch->channel->broken = true;
        return -ENOMEM;
    }
    error = channel_read(fetch->channel, gaps, reply.gap_count * sizeof *gaps);
    if (error == 0)
        error = receive_bytes(fetch, group, gaps, &reply, into);
    free(gaps);
    for (size_t i = 0; error == 0 && group->count > 1 && i < group->count; i++) {
        memcpy(group->items[i].memory, into, length_of(&group->items[i]));
        into += length_of(&group->items[i]);
    }
    return error;
}

/* Without an inbox, bytes come through the socket. */
static bool has_inbox(struct client *client)
{
    int fds[MAX_DESCRIPTORS] = {-1, -1};

    if (client->asked_for_inbox)
        return client->inbox != NULL;
    client->asked_for_inbox = true;
    link_call(&client->link, CALL(inbox, 0), &(struct answer){.fds = fds});
    if (fds[0] < 0)
        return false;
    void *inbox = mmap(NULL, INBOX_BYTES, PROT_READ, MAP_SHARED, fds[0], 0);
    close(fds[0]);
    client->inbox = inbox == MAP_FAILED ? NULL : inbox;
    return client->inbox != NULL;
}

static bool fits_group(const struct group *group, const struct wanted *item)
{
    return group->count == 0 ||
           (item->server == group->items->server && length_of(item) < ALONE_FROM &&
            length_of(group->items) < ALONE_FROM && group->bytes + length_of(item) <= REQUEST_BYTES);
}

static int send_group(struct fetch *fetch, struct group *group, const struct wanted *end)
{
    struct client *client = fetch->file->client;
    const int server = group->items->server;

    for (const struct wanted *item = group->items; item < end && fits_group(group, item); item++) {
        fetch->ranges[group->count++] = item->range;
        group->bytes += length_of(item);
    }
    bool to_tray = group->bytes >= TRAY_FROM && server != client_server(client) && has_inbox(client);
    struct call call = CALL(fetch, fetch->file->ticket->home.file, (uint32_t)server, fetch->direct,
                            to_tray ? (uint16_t)(group->place + 1) : 0);
    call.tail = fetch->ranges;
    call.tail_length = group->count * sizeof *fetch->ranges;
    return channel_send(fetch->channel, call, (uint64_t)group->place + 1);
}

static int run_pipeline(struct fetch *fetch, const struct wanted *next, const struct wanted *end)
{
    struct group groups[IN_FLIGHT] = {0};
    int flying = 0;
    int error = 0;

    while (!fetch->channel->broken && (flying > 0 || (error == 0 && next < end))) {
        for (int i = 0; error == 0 && i < IN_FLIGHT && next < end; i++) {
            if (groups[i].items)
                continue;
            groups[i] = (struct group){.items = next, .place = i};
            error = send_group(fetch, &groups[i], end);
            next += groups[i].count;
            flying++;
        }
        if (fetch->channel->broken)
            break;
        struct wire_header header = {0};
        int result = channel_await(fetch->channel, &header, NULL);
        struct group *group = &groups[(header.tag - 1) % IN_FLIGHT];
        if (result == 0 && group->items)
            result = receive_group(fetch, group);
        error = error ? error : result;
        group->items = NULL;
        flying--;
    }
    return error;
}

static int by_server(const void *left, const void *right)
{
    const struct wanted *a = left;
    const struct wanted *b = right;

    if (a->server != b->server)
        return a->server - b->server;
    return (a->range.start > b->range.start) - (a->range.start < b->range.start);
}

static int fetch_all(struct client_file *file, struct fetch_list *list)
{
    struct link *link = &file->client->link;
    struct fetch fetch = {.file = file, .ranges = malloc(list->count * sizeof *fetch.ranges)};
    int error = fetch.ranges ? link_acquire(link, &fetch.channel) : -ENOMEM;

    if (error == 0) {
        qsort(list->items, list->count, sizeof *list->items, by_server);
        fetch.direct = file->client->settings.local_reads;
        error = run_pipeline(&fetch, list->items, list->items + list->count);
        fetch.direct = false;
        if (error == 0 && fetch.must_repeat)
            error = run_pipeline(&fetch, list->items, list->items + list->count);
        /* The server may still be filling trays for the requests that were given up. */
        if (fetch.channel->broken && file->client->inbox) {
            munmap((void *)file->client->inbox, INBOX_BYTES);
            file->client->inbox = NULL;
        }
        link_release(link, fetch.channel);
    }
    free(fetch.ranges);
    free(fetch.buffer);
    list->count = 0;
    return error;
}

int fetch_add(struct client_file *file, struct fetch_list *list, struct wanted wanted)
{
    if (!list->items) {
        list->items = malloc(LIST_ITEMS * sizeof *list->items);
        list->count = 0;
        if (!list->items)
            return -ENOMEM;
    }
    const bool alone = length_of(&wanted) >= ALONE_FROM;
    while (!range_is_empty(wanted.range)) {
        struct wanted *last = list->count > 0 ? &list->items[list->count - 1] : NULL;

        if (alone || !last || last->server != wanted.server || last->range.end != wanted.range.start ||
            last->memory + length_of(last) != wanted.memory || length_of(last) == REQUEST_BYTES) {
            int error = list->count == LIST_ITEMS ? fetch_all(file, list) : 0;
            if (error)
                return error;
            last = &list->items[list->count++];
            *last = wanted;
            last->range.end = last->range.start;
        }
        uint64_t length = min_u64(length_of(&wanted), REQUEST_BYTES - length_of(last));
        last->range.end += length;
        wanted.range.start += length;
        wanted.memory += length;
    }
    return 0;
}

int fetch_finish(struct client_file *file, struct fetch_list *list, int error)
{
    if (error == 0 && list->count > 0)
        error = fetch_all(file, list);
    free(list->items);
    *list = (struct fetch_list){0};
    return error;
}
