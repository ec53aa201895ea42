/* The read path: this node's bytes straight from its logs, other nodes' through the servers, and the rest
 * from the real file. */
#include "client/demoted.h"
#include "client/draft.h"
#include "client/fetch.h"
#include "client/remote.h"
#include "client/state.h"

#include "common/log.h"
#include "common/stamp.h"
#include "store/fence.h"
#include "store/memory.h"

#include <stdlib.h>
#include <string.h>

#define SMALL_READ (64 * KIB)
#define AHEAD_BYTES (512 * KIB)
#define SIEVE_BYTES MIB
#define STREAM_FROM (4 * MIB)
#define END_OF_FILE 1

/* One call's progress. */
struct read {
    struct client *client;
    struct client_file *file;
    struct fetch_list remote;
    uint64_t done;
    uint64_t size;      /* The file is at least this long. */
    uint64_t sieve_end; /* Where the present piece ends, if it is many small runs close together. */
    struct range sieved;
    uint64_t sieved_lookup;
    char *sieve;
    bool streamed;
};

static void count(struct read *read, enum read_kind kind, uint64_t length)
{
    counter_add(&read->client->ring->counters.read[kind], length);
}

/* A program that has filled this much memory in one sweep will not find its start in the CPU's cache anyway.
 */
bool client_copy_out(struct client *client, char *into, const char *from, uint64_t length)
{
    bool goes_on = (uintptr_t)into - (uintptr_t)client->sweep_end <= SMALL_READ;

    client->swept = (goes_on ? client->swept : 0) + length;
    client->sweep_end = into + length;
    if (client->swept < STREAM_FROM)
        memcpy(into, from, length);
    else if (length < SHORT_COPY_BYTES)
        short_copy(into, from, length);
    else
        stream_copy(into, from, length);
    return client->swept >= STREAM_FROM && length >= SHORT_COPY_BYTES;
}

/* Returns whether the bytes could be read from this node's log. If they have moved or are damaged, the caller
 * asks the server. */
static bool read_local(struct read *read, const struct extent *extent, char *into)
{
    struct client *client = read->client;
    _Atomic uint64_t *freed_at = &client->control->chunks[extent->address / CHUNK_BYTES].freed_at;
    enum tier tier = control_tier(client->control, extent->address);

    if (tier == TIER_DRAM) {
        read->streamed |=
            client_copy_out(client, into, client_chunk_memory(client, extent->address), extent->length);
    } else {
        struct log_span span = {client_log(client, tier), control_position(client->control, extent->address),
                                extent->length,           read->file->ticket->home.file,
                                extent->offset,           atomic_load(freed_at)};
        if (span.fd < 0 || log_read(&client->readers[read->file->kind], span, into) != 0)
            return false;
    }
    fence_after_reading();
    if (atomic_load(freed_at) > read->file->extent_cache.reuses)
        return false;
    count(read, tier == TIER_BB ? READ_SHARED : READ_LOCAL, extent->length);
    return true;
}

static bool is_foreign(const struct read *read, const struct extent *extent)
{
    return extent->stamp != 0 && stamp_server(extent->stamp) != client_server(read->client);
}

/* Fetches the other servers' bytes from `start` on, as far as the extent cache's window goes. */
static int fill_ahead(struct read *read, uint64_t start)
{
    struct client_file *file = read->file;
    struct read_ahead *ahead = &file->ahead;
    struct range range = {start, min_u64(start + AHEAD_BYTES, file->extent_cache.window.end)};
    struct fetch_list list = {0};
    struct extent extent;
    int error = 0;

    ahead->range = (struct range){0, 0};
    if (!ahead->bytes)
        ahead->bytes = malloc(AHEAD_BYTES);
    if (!ahead->bytes)
        return -ENOMEM;
    for (uint64_t at = start; error == 0 && at < range.end; at = extent_end(&extent)) {
        error = extent_cache_find(file, (struct range){at, range.end}, &extent);
        if (error)
            break;
        if (is_foreign(read, &extent))
            error = fetch_add(file, &list,
                              (struct wanted){{at, extent_end(&extent)},
                                              ahead->bytes + (at - start),
                                              stamp_server(extent.stamp)});
    }
    error = fetch_finish(file, &list, error);
    if (error == 0) {
        ahead->range = range;
        ahead->lookup = file->extent_cache.lookups;
    }
    return error;
}

static bool is_ahead(const struct client_file *file, struct range range)
{
    return file->ahead.lookup == file->extent_cache.lookups && range.start >= file->ahead.range.start &&
           range.end <= file->ahead.range.end;
}

static int read_remote(struct read *read, const struct extent *extent, char *into, bool alone)
{
    struct client_file *file = read->file;
    struct read_ahead *ahead = &file->ahead;
    struct range range = {extent->offset, extent_end(extent)};

    if (alone && extent->length <= SMALL_READ && is_foreign(read, extent)) {
        bool goes_on =
            ahead->next != 0 && range.start >= ahead->next && range.start - ahead->next <= SMALL_READ;
        ahead->next = range.end;
        /* If reading ahead fails, only this read's own bytes are fetched: the damage may lie beyond them. */
        if (is_ahead(file, range) || (goes_on && fill_ahead(read, range.start) == 0)) {
            memcpy(into, ahead->bytes + (range.start - ahead->range.start), extent->length);
            return 0;
        }
    }
    return fetch_add(file, &read->remote, (struct wanted){range, into, stamp_server(extent->stamp)});
}

/* Reads a whole stretch of the disk at once, so that one system call serves many small runs. */
static int64_t read_sieved(struct read *read, struct range range, char *into)
{
    if (read->sieved_lookup != read->file->extent_cache.lookups || range.start < read->sieved.start ||
        range.end > read->sieved.end) {
        if (!read->sieve)
            read->sieve = malloc(SIEVE_BYTES);
        if (!read->sieve)
            return -ENOMEM;
        int64_t got = client_read_disk(read->file, read->sieve,
                                       min_u64(SIEVE_BYTES, read->sieve_end - range.start), range.start);
        if (got < 0)
            return got;
        read->sieved = (struct range){range.start, range.start + (uint64_t)got};
        read->sieved_lookup = read->file->extent_cache.lookups;
    }
    uint64_t length = min_u64(range.end, read->sieved.end) - range.start;
    memcpy(into, read->sieve + (range.start - read->sieved.start), length);
    return (int64_t)length;
}

static int read_hole(struct read *read, struct range range, char *into)
{
    struct client_file *file = read->file;
    int64_t got = read->sieve_end ? read_sieved(read, range, into)
                                  : client_read_disk(file, into, range.end - range.start, range.start);

    if (got < 0)
        return explain((int)got, "cannot read %s: %s", file->path, error_text((int)got));
    count(read, READ_PFS, (uint64_t)got);
    uint64_t end = range.start + (uint64_t)got;
    if (end < range.end) {
        read->size = max_u64(read->size, atomic_load(&file->slot->size));
        int error = read->size < range.end ? client_size(file, &read->size) : 0;
        if (error)
            return error;
        end = max_u64(end, min_u64(range.end, read->size));
        memset(into + got, 0, end - range.start - (uint64_t)got);
    }
    read->done += end - range.start;
    return end < range.end ? END_OF_FILE : 0;
}

static int read_run(struct read *read, struct range range, char *into, bool alone)
{
    const struct ticket *ticket = read->file->ticket;
    struct extent extent;

    if (range.end <= ticket->head_length && atomic_load(&read->file->slot->epoch) == ticket->home.epoch) {
        memcpy(into, ticket->head + range.start, range.end - range.start);
        count(read, READ_LOCAL, range.end - range.start);
        read->done += range.end - range.start;
        return 0;
    }
    for (; !range_is_empty(range); range.start += extent.length, into += extent.length) {
        int result = extent_cache_find(read->file, range, &extent);
        if (result)
            return result;
        if (extent.stamp == 0) {
            result = read_hole(read, (struct range){extent.offset, extent_end(&extent)}, into);
        } else {
            if (extent.address >= ADDRESS_LOANED || !read->client->settings.local_reads ||
                !read_local(read, &extent, into))
                result = read_remote(read, &extent, into, alone);
            read->done += extent.length;
        }
        if (result)
            return result;
    }
    return 0;
}

static int read_pieces(struct read *read, const struct piece *pieces, size_t count)
{
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        bool close_runs = piece->count > 1 && piece->stride <= SMALL_READ / 4;
        bool alone = count == 1 && piece->count == 1 && piece->length <= SMALL_READ;

        read->sieve_end = close_runs ? piece->offset + (piece->count - 1) * piece->stride + piece->length : 0;
        for (uint64_t i = 0; piece->length > 0 && i < piece->count; i++) {
            uint64_t offset = piece->offset + i * piece->stride;
            int result = read_run(read, (struct range){offset, offset + piece->length},
                                  piece->memory + (int64_t)i * piece->memory_stride, alone);
            if (result)
                return result == END_OF_FILE ? 0 : result;
        }
    }
    return 0;
}

static bool read_delegated(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done)
{
    pthread_mutex_lock(&file->client->read_lock);
    bool served = delegated_read(file, pieces, count, done);
    pthread_mutex_unlock(&file->client->read_lock);
    return served;
}

int client_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done)
{
    SERVE_DRAFT(file, draft_read(file, pieces, count, done));
    struct client *client = file->client;
    struct read read = {.client = client, .file = file};
    int error = pieces_check(file, pieces, count, false);

    *done = 0;
    if (error)
        return error;
    if (is_remote(file))
        return client_is_demoted(file) ? demoted_read(file, pieces, count, done)
                                       : remote_read(file, pieces, count, done);
    if (!control_is_live(client->control))
        return link_lost();
    if (file->delegated &&
        (read_delegated(file, pieces, count, done) || (error = client_announce(file)) != 0))
        return error;
    if (client_is_demoted(file) || client_take_lock(file, &client->read_lock) != 0)
        return demoted_read(file, pieces, count, done);
    extent_cache_refresh(file);
    error = read_pieces(&read, pieces, count);
    if (read.streamed)
        stream_fence();
    if (read.remote.items)
        error = fetch_finish(file, &read.remote, error);
    pthread_mutex_unlock(&client->read_lock);
    free(read.sieve);
    if (error == 0)
        *done = read.done;
    return error;
}
