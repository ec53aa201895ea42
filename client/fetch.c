#include "client/fetch.h"

#include "client/state.h"
#include "common/direct_calls.h"
#include "common/log.h"
#include "common/whole_io.h"

#include <stdlib.h>
#include <string.h>

#define LIST_ITEMS 4096
#define REQUEST_BYTES MIB
#define IN_FLIGHT 4

/* Items of the list that one request asks one server for. */
struct group {
    const struct wanted *items;
    size_t count;
    uint64_t bytes;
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
    int fd = direct_open(AT_FDCWD, path, O_RDONLY, 0);
    if (fd < 0)
        return fd;
    if (client->shared_logs[place].server >= 0)
        close(client->shared_logs[place].fd);
    client->direct_reads++; /* The number of the old descriptor may come back. */
    client->shared_logs[place].server = server;
    client->shared_logs[place].fd = fd;
    return fd;
}

static int fill_gap(struct fetch *fetch, int server, const struct fetch_gap *gap, char *into)
{
    struct client_file *file = fetch->file;
    struct client *client = file->client;

    if (gap->log_position == UINT64_MAX) {
        int64_t got = read_fully(file->fd, into, gap->length, gap->offset);
        if (got < 0)
            return explain((int)got, "cannot read %s: %s", file->path, strerror((int)-got));
        memset(into + got, 0, gap->length - (uint64_t)got);
        counter_add(&counters_of(fetch)->read[READ_PFS], gap->length);
        return 0;
    }
    struct log_span span = {shared_log(client, server), gap->log_position, gap->length,
                            file->ticket->home.file,    gap->offset,       0};
    span.version = ~client->direct_reads;
    if (span.fd >= 0 && log_read(&client->reader, span, into) == 0)
        counter_add(&counters_of(fetch)->read[READ_SHARED], gap->length);
    else
        fetch->must_repeat = true;
    return 0;
}

/* Reads the bytes between the gaps from the socket, and the gaps from where they are. */
static int receive_bytes(struct fetch *fetch, const struct group *group, const struct fetch_gap *gaps,
                         uint64_t gap_count, char *into)
{
    const int server = group->items->server;
    const enum read_kind kind = server == client_server(fetch->file->client) ? READ_LOCAL : READ_REMOTE;
    uint64_t at = 0;
    int error = 0;

    for (uint64_t i = 0; i <= gap_count; i++) {
        uint64_t end = i < gap_count ? gaps[i].position : group->bytes;
        int lost = channel_read(fetch->channel, into + at, end - at);
        if (lost)
            return lost;
        counter_add(&counters_of(fetch)->read[kind], end - at);
        at = i < gap_count ? end + gaps[i].length : end;
    }
    fetch->file->client->direct_reads++;
    for (uint64_t i = 0; error == 0 && i < gap_count; i++)
        error = fill_gap(fetch, server, &gaps[i], into + gaps[i].position);
    return error;
}

static int receive_group(struct fetch *fetch, const struct group *group)
{
    uint64_t gap_count;
    int error = channel_read(fetch->channel, &gap_count, sizeof gap_count);

    if (error)
        return error;
    if (group->count > 1 && !fetch->buffer)
        fetch->buffer = malloc(REQUEST_BYTES);
    char *into = group->count > 1 ? fetch->buffer : group->items->memory;
    struct fetch_gap *gaps = malloc((gap_count + 1) * sizeof *gaps);
    if (!into || !gaps) {
        free(gaps);
        fetch->channel->broken = true;
        return -ENOMEM;
    }
    error = channel_read(fetch->channel, gaps, gap_count * sizeof *gaps);
    if (error == 0)
        error = receive_bytes(fetch, group, gaps, gap_count, into);
    free(gaps);
    for (size_t i = 0; error == 0 && group->count > 1 && i < group->count; i++) {
        memcpy(group->items[i].memory, into, length_of(&group->items[i]));
        into += length_of(&group->items[i]);
    }
    return error;
}

static int send_group(struct fetch *fetch, struct group *group, const struct wanted *end, uint64_t tag)
{
    const struct wanted *first = group->items;

    group->count = group->bytes = 0;
    for (const struct wanted *item = first;
         item < end && item->server == first->server && group->bytes + length_of(item) <= REQUEST_BYTES;
         item++) {
        fetch->ranges[group->count++] = item->range;
        group->bytes += length_of(item);
    }
    struct call call = CALL(fetch, fetch->file->ticket->home.file, (uint32_t)first->server, fetch->direct);
    call.tail = fetch->ranges;
    call.tail_length = group->count * sizeof *fetch->ranges;
    return channel_send(fetch->channel, call, tag);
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
            groups[i].items = next;
            error = send_group(fetch, &groups[i], end, (uint64_t)i + 1);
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
    int error = fetch.ranges ? link_borrow(link, &fetch.channel) : -ENOMEM;

    if (error == 0) {
        qsort(list->items, list->count, sizeof *list->items, by_server);
        fetch.direct = file->client->settings.local_reads;
        error = run_pipeline(&fetch, list->items, list->items + list->count);
        fetch.direct = false;
        if (error == 0 && fetch.must_repeat)
            error = run_pipeline(&fetch, list->items, list->items + list->count);
        link_return(link, fetch.channel);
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
    while (!range_is_empty(wanted.range)) {
        struct wanted *last = list->count > 0 ? &list->items[list->count - 1] : NULL;

        if (!last || last->server != wanted.server || last->range.end != wanted.range.start ||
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
