/* The shard's side of the protocol. Requests for a range are served in order of arrival; the first may have
 * to wait for the lease to be yielded, or for readers to forget what they looked up. While a server holds
 * the lease, no other is a reader. */
#include "metadata/service.h"

#include <errno.h>
#include <utlist.h>

/* Publications in a row from one server, with no other's request between, that earn it the lease. */
#define LEASE_STREAK 8

enum { NOBODY = -1, SEVERAL = -2, WINDOW_FULL = 1 };

struct request {
    struct request *prev;
    struct request *next;
    int from;
    struct metadata_header header;
    struct wire_extent extents[];
};

struct shard_range {
    UT_hash_handle hh;
    uint64_t index;
    int holder;
    int publisher; /* The one server that has ever published here, NOBODY or SEVERAL. */
    int last_user;
    unsigned streak;
    int lost; /* Why writes made under a lease could not be published. No lookup is answered after that. */

    bool revoking;
    size_t forgetting; /* Readers that have yet to answer. */
    struct request *queue;

    uint64_t *readers; /* A bit for each server. */
    size_t reader_words;
};

static struct shard_range *range_find(struct metadata_file *file, uint64_t index, bool create)
{
    struct shard_range *range;
    HASH_FIND(hh, file->ranges, &index, sizeof index, range);
    if (range || !create)
        return range;
    if (!file->shard && !(file->shard = extent_map_create(file->metadata->pager, NULL, NULL)))
        return NULL;
    if (!(range = malloc(sizeof *range)))
        return NULL;
    *range = (struct shard_range){.index = index, .holder = NOBODY, .publisher = NOBODY, .last_user = NOBODY};
    HASH_ADD(hh, file->ranges, index, sizeof index, range);
    if (range->hh.tbl)
        return range;
    free(range);
    return NULL;
}

int shard_adopt(struct metadata_file *file, uint64_t index)
{
    struct shard_range *range = range_find(file, index, true);
    if (!range)
        return -ENOMEM;
    range->holder = range->publisher = file->metadata->host.self;
    return 0;
}

static struct metadata_header reply_to(const struct metadata_header *request, int status)
{
    struct metadata_header reply = *request;
    reply.kind = request->kind == METADATA_PUBLISH ? METADATA_PUBLISHED : METADATA_FOUND;
    reply.flags = 0;
    reply.status = status;
    reply.count = 0;
    return reply;
}

void shard_refuse(struct metadata *metadata, int to, const struct metadata_header *request, int error)
{
    struct metadata_header reply = reply_to(request, error);
    service_send(metadata, to, &reply);
}

static void tell(struct metadata_file *file, const struct shard_range *range, int to, enum metadata_kind kind)
{
    service_send(file->metadata, to,
                 &(struct metadata_header){.kind = kind, .file = file->id, .index = range->index});
}

static int add_reader(struct shard_range *range, int server)
{
    size_t words = (size_t)server / 64 + 1;
    if (words > range->reader_words) {
        uint64_t *readers = realloc(range->readers, words * sizeof *readers);
        if (!readers)
            return -ENOMEM;
        memset(readers + range->reader_words, 0, (words - range->reader_words) * sizeof *readers);
        range->readers = readers;
        range->reader_words = words;
    }
    range->readers[words - 1] |= (uint64_t)1 << server % 64;
    return 0;
}

static void make_readers_forget(struct metadata_file *file, struct shard_range *range, int writer)
{
    for (size_t word = 0; word < range->reader_words; word++) {
        for (uint64_t bits = range->readers[word]; bits; bits &= bits - 1) {
            int bit = __builtin_ctzll(bits);
            int server = (int)word * 64 + bit;
            if (server == writer)
                continue;
            range->readers[word] &= ~((uint64_t)1 << bit);
            range->forgetting++;
            tell(file, range, server, METADATA_FORGET);
        }
    }
}

struct contest {
    uint64_t stamp;
    uint64_t conflict;
};

static int find_conflict(void *arg, const struct extent *piece)
{
    struct contest *contest = arg;
    if (piece->stamp > contest->stamp && stamp_server(piece->stamp) != stamp_server(contest->stamp))
        contest->conflict = max_u64(contest->conflict, piece->stamp);
    return 0;
}

/* Enters a publication in the map, and returns its acknowledgement. */
static struct metadata_header enter(struct metadata_file *file, struct shard_range *range, int from,
                                    const struct metadata_header *header, const void *extents)
{
    range->publisher = range->publisher == NOBODY || range->publisher == from ? from : SEVERAL;
    struct contest contest = {0};
    int error = header->status;
    for (size_t i = 0; i < header->count && !error; i++) {
        struct extent extent = message_extent(header, extents, i);
        uint64_t length = surviving_length(file, &extent);
        if (length < extent.length)
            contest.conflict = max_u64(contest.conflict, last_truncation(file).through);
        extent.length = length;
        contest.stamp = extent.stamp;
        if (range->publisher == SEVERAL)
            error = extent_map_walk(file->shard, extent_range(&extent), find_conflict, &contest);
        if (!error)
            error = extent_map_put(file->shard, &extent, UINT64_MAX);
    }
    struct metadata_header reply = reply_to(header, error);
    reply.conflict = contest.conflict;
    return reply;
}

static void serve_publication(struct metadata_file *file, struct shard_range *range,
                              const struct request *request)
{
    bool first_touch = range->publisher == NOBODY;
    struct metadata_header reply = enter(file, range, request->from, &request->header, request->extents);
    range->streak++;
    if (!reply.status && !range->lost && range->holder == NOBODY &&
        (first_touch || range->streak >= LEASE_STREAK)) {
        range->holder = request->from;
        reply.flags = FLAG_LEASED | (range->publisher == request->from ? FLAG_SOLE : 0);
    }
    service_send(file->metadata, request->from, &reply);
}

static int collect(void *arg, const struct extent *piece)
{
    struct metadata_message *message = arg;
    if (!piece->stamp)
        return 0;
    if (message->header.count == message->header.limit) {
        message->header.end = (uint32_t)(piece->offset % LEASE_BYTES);
        return WINDOW_FULL;
    }
    message_append(message, piece);
    return 0;
}

static void serve_lookup(struct metadata_file *file, struct shard_range *range, const struct request *request)
{
    struct metadata_message message;
    message.header = reply_to(&request->header, 0);
    message.header.truncation = last_truncation(file);
    int result = range->lost ? range->lost : add_reader(range, request->from);
    if (!result)
        result = extent_map_walk(file->shard, header_window(&request->header), collect, &message);
    if (result < 0)
        message.header = reply_to(&request->header, result);
    service_send(file->metadata, request->from, &message.header);
}

static void serve_queue(struct metadata_file *file, struct shard_range *range)
{
    while (range->queue && !range->revoking && !range->forgetting) {
        struct request *request = range->queue;
        if (range->holder != NOBODY && range->holder != request->from) {
            range->revoking = true;
            tell(file, range, range->holder, METADATA_REVOKE);
            return;
        }
        if (range->last_user != request->from)
            range->streak = 0;
        range->last_user = request->from;
        if (request->header.kind == METADATA_LOOKUP) {
            serve_lookup(file, range, request);
        } else {
            make_readers_forget(file, range, request->from);
            if (range->forgetting)
                return;
            serve_publication(file, range, request);
        }
        DL_DELETE(range->queue, request);
        free(request);
    }
}

/* The holder's writes have returned already, so they go ahead of whatever waits. */
static int on_leased_publication(struct metadata_file *file, int from, const struct metadata_header *header,
                                 const void *extents)
{
    struct shard_range *range = range_find(file, header->index, false);
    if (!range || range->holder != from || header->kind != METADATA_PUBLISH)
        return -EPROTO;
    struct metadata_header reply = enter(file, range, from, header, extents);
    if (reply.status)
        range->lost = reply.status;
    service_send(file->metadata, from, &reply);
    if (header->flags & FLAG_YIELD) {
        range->holder = NOBODY;
        range->revoking = false;
        serve_queue(file, range);
    }
    return 0;
}

int shard_on_request(struct metadata_file *file, int from, const struct metadata_header *header,
                     const void *extents)
{
    if (header->flags & FLAG_LEASED)
        return on_leased_publication(file, from, header, extents);
    size_t length = header->count * sizeof(struct wire_extent);
    struct shard_range *range = range_find(file, header->index, true);
    struct request *request = range ? malloc(sizeof *request + length) : NULL;
    if (!request) {
        shard_refuse(file->metadata, from, header, -ENOMEM);
        return 0;
    }
    request->from = from;
    request->header = *header;
    memcpy(request->extents, extents, length);
    DL_APPEND(range->queue, request);
    serve_queue(file, range);
    return 0;
}

int shard_on_forgotten(struct metadata_file *file, const struct metadata_header *header)
{
    struct shard_range *range = range_find(file, header->index, false);
    if (!range || !range->forgetting)
        return -EPROTO;
    range->forgetting--;
    serve_queue(file, range);
    return 0;
}

void shard_free(struct metadata_file *file, bool refuse)
{
    struct shard_range *range = file->ranges;
    HASH_CLEAR(hh, file->ranges);
    while (range) {
        while (range->queue) {
            struct request *request = range->queue;
            range->queue = request->next;
            if (refuse)
                shard_refuse(file->metadata, request->from, &request->header, -ERR_DROPPED);
            free(request);
        }
        struct shard_range *next = range->hh.next;
        free(range->readers);
        free(range);
        range = next;
    }
    extent_map_destroy(file->shard);
}
