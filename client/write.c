/* The write path: copy, stamp, record, announce. docs/architecture.md follows one write through it. */
#include "client/demoted.h"
#include "client/draft.h"
#include "client/remote.h"
#include "client/state.h"

#include "common/clock.h"
#include "common/file_time.h"
#include "common/log.h"
#include "common/stamp.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define APPEND_SPINS 100
#define APPEND_POLL_SECONDS 1e-4

/* One call's progress. */
struct write {
    struct client *client;
    struct client_file *file;
    struct appender *appender;
    bool is_append;
    struct write_series *series;
    int log_error; /* Why the last chunk could not be written. */
    enum tier failed_tier;
};

/* A write past the file system's largest size is refused at once, since its flush could never succeed. */
static bool fits_file_system(struct client_file *file, uint64_t end)
{
    if (end <= atomic_load_explicit(&file->known_to_fit, memory_order_relaxed))
        return true;
    uint64_t ample = min_u64(OFFSET_LIMIT, end * 2);
    if (lseek(file->fd, (off_t)ample, SEEK_SET) >= 0 || errno != EINVAL)
        atomic_raise(&file->known_to_fit, ample);
    return end <= atomic_load(&file->known_to_fit) || lseek(file->fd, (off_t)end, SEEK_SET) >= 0;
}

int pieces_check(struct client_file *file, const struct piece *pieces, size_t count, bool writing)
{
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        uint64_t end = 0;

        if ((piece->count > 1 && __builtin_mul_overflow(piece->count - 1, piece->stride, &end)) ||
            __builtin_add_overflow(end, piece->offset, &end) ||
            __builtin_add_overflow(end, piece->length, &end) || end > OFFSET_LIMIT)
            return explain(-EFBIG, "an offset in %s is beyond 2^63", file->path);
        if (writing && end > 0 && !fits_file_system(file, end))
            return explain(-EFBIG, "cannot write to %s: its file system takes no file of %ju bytes",
                           file->path, (uintmax_t)end);
    }
    return 0;
}

/* Makes sure that a batch and the record that seals its chunk will fit. */
static int make_ring_room(struct client *client)
{
    uint64_t head = atomic_load_explicit(&client->ring->head, memory_order_relaxed);
    uint64_t used = head - atomic_load_explicit(&client->ring->tail, memory_order_acquire);

    if (used < RING_RECORDS / 2)
        return 0;
    if (used > RING_RECORDS - 2 * RECORD_BATCH)
        return link_call(&client->link, CALL(drain, 0), NULL);
    if (head - client->poked_at < RING_RECORDS / 2)
        return 0;
    client->poked_at = head;
    return link_post(&client->link, CALL(drain, 0));
}

static void ring_push(struct ring *ring, const struct record *records, uint32_t count)
{
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);

    for (uint32_t i = 0; i < count; i++)
        ring->records[(head + i) % RING_RECORDS] = records[i];
    atomic_store(&ring->head, head + count);
}

static int seal_chunk(struct write *write)
{
    int error = make_ring_room(write->client);

    if (error == 0) {
        ring_push(write->client->ring, &(struct record){.address = write->appender->address}, 1);
        write->appender->open = false;
    }
    /* The server is asked to drain, so that the chunk's copy sets out now and not when the server next
     * looks. */
    if (error == 0 && write->file->ticket->wants_copy && write->file->ticket->flush != FLUSH_SYNC)
        link_post(&write->client->link, CALL(drain, 0));
    return error;
}

static uint32_t current_numa_node(const struct control *control)
{
    unsigned node = 0;

    /* glibc has had `getcpu` only since 2.29. */
    if (control->numa_nodes > 1)
        syscall(SYS_getcpu, NULL, &node, NULL);
    return (uint32_t)__builtin_popcountll(control->numa_mask & ((1ULL << node % 64) - 1)) %
           control->numa_nodes;
}

static int open_chunk(struct write *write)
{
    struct client *client = write->client;
    struct control *control = client->control;
    const struct ticket *ticket = write->file->ticket;
    struct chunk_reply given;
    uint64_t chunk;
    uint32_t generation;

    if (ticket->tier == TIER_DRAM && !write->log_error &&
        atomic_load(&client->ring->held) < atomic_load(&control->chunk_quota) &&
        control_take_chunk(control, current_numa_node(control), client->ring_number + 1, &chunk,
                           &generation)) {
        atomic_fetch_add(&client->ring->held, 1);
        given = (struct chunk_reply){chunk * CHUNK_BYTES, generation};
    } else {
        struct call call = CALL(chunk, ticket->tier, ticket->flags & OPEN_STAGE, write->failed_tier,
                                write->log_error, ticket->home.file);
        int error = link_call(&client->link, call, ANSWER(given));
        if (error)
            return error;
        write->log_error = 0;
    }
    enum tier tier = control_tier(control, given.address);
    int fd = tier == TIER_DRAM ? 0 : client_log(client, tier);
    appender_open(write->appender, client_run(client), given.address, (uint32_t)given.generation,
                  tier == TIER_DRAM ? client_chunk_memory(client, given.address) : NULL, fd,
                  control_position(control, given.address));
    if (fd >= 0)
        return 0;
    seal_chunk(write);
    write->appender->open = false;
    return fd;
}

static bool batch_is_leased(const struct write *write)
{
    const struct client_file *file = write->file;

    if (atomic_load(&file->slot->flags) & SLOT_SOLO)
        return true;
    for (uint32_t i = 0; i < write->appender->batched; i++) {
        if (!control_has_lease(write->client->control, file->slot_number,
                               write->appender->batch[i].offset / LEASE_BYTES))
            return false;
    }
    return true;
}

/* Stamps and announces the batch. A failure of the log itself is left in `log_error`. */
static int publish_batch(struct write *write)
{
    struct appender *appender = write->appender;
    struct control *control = write->client->control;
    struct file_slot *slot = write->file->slot;
    uint64_t end = 0;
    uint64_t bytes = 0;

    for (uint32_t i = 0; i < appender->batched; i++) {
        end = max_u64(end, record_end(&appender->batch[i]));
        bytes += record_bytes(&appender->batch[i]);
    }
    write->log_error = appender->memory ? 0 : appender_write_data(appender);
    const int64_t now_ns = file_clock_ns();
    while (write->log_error == 0) {
        int error = make_ring_room(write->client);
        if (error)
            return error;
        uint64_t tick = atomic_fetch_add(&control->clock, 1) + 1;
        uint64_t stamp = stamp_make(tick, (int)write->client->link.server.server);
        write->log_error = appender_store(appender, stamp);
        if (write->log_error)
            break;
        if (atomic_load_explicit(&slot->written_ns, memory_order_relaxed) < now_ns)
            atomic_store_explicit(&slot->written_ns, now_ns, memory_order_relaxed);
        ring_push(write->client->ring, appender->batch, appender->batched);
        atomic_fetch_add(&slot->version, 1);
        atomic_raise(&slot->size, end);

        /* The server revokes a lease, raises the fence and then drains the rings. So either it finds this
         * batch in the ring, or the checks below find the revocation. */
        bool leased = batch_is_leased(write);
        bool passed_over = tick <= atomic_load(&control->fence);
        if (!control_is_live(control))
            return link_lost();
        if (!write->is_append && atomic_load(&slot->flags) & SLOT_DEMOTED)
            return -ERR_DEMOTED;
        if (passed_over)
            continue;
        write->series->uncommitted_end = leased ? 0 : record_end(&appender->batch[appender->batched - 1]);
        if (!leased)
            write->series->lowest_unleased = min_u64(write->series->lowest_unleased, stamp);
        counter_add(&write->client->ring->counters.written[control_tier(control, appender->address)], bytes);
        appender_advance(appender);
        break;
    }
    return 0;
}

/* How far through its pieces a call is. */
struct position {
    size_t piece;
    uint64_t done;
};

static int fill_batch(struct write *write, const struct piece *pieces, size_t count, struct position *at)
{
    for (; at->piece < count; at->piece++, at->done = 0) {
        const struct piece *piece = &pieces[at->piece];
        int error = appender_add(write->appender, write->file->ticket->home.file, piece, &at->done);

        if (error || at->done < piece->length * piece->count)
            return error;
    }
    return 0;
}

/* A batch is merged with a next one that continues it, under that one's stamp. It would then pass the commit
 * though another node's earlier write has a stamp above its own. Recovery goes by the records' stamps, and
 * would bring that write back. */
static int commit_earlier_batch(struct write *write, const struct piece *next, uint64_t done)
{
    struct write_series *series = write->series;
    uint64_t conflict = 0;

    if (series->uncommitted_end == 0 || !write->appender->open ||
        write->file->ticket->consistency != CONSISTENCY_POSIX ||
        (done < next->length * next->count && piece_front(next, done, 1).offset != series->uncommitted_end))
        return 0;
    series->uncommitted_end = 0;
    int error = client_commit(write->file, &conflict);
    series->conflict = max_u64(series->conflict, conflict);
    return error;
}

static int append_pieces(struct write *write, const struct piece *pieces, size_t count)
{
    struct appender *appender = write->appender;
    struct position at = {0};
    int error = 0;

    while (error == 0 && at.piece < count) {
        struct position batch_start = at;

        error = commit_earlier_batch(write, &pieces[at.piece], at.done);
        if (error == 0 && !appender->open)
            error = open_chunk(write);
        if (error == 0)
            error = fill_batch(write, pieces, count, &at);
        if (error == 0 && appender->batched > 0)
            error = publish_batch(write);
        if (write->log_error) { /* The batch goes again, to the next tier. */
            write->failed_tier = control_tier(write->client->control, appender->address);
            at = batch_start;
        }
        if (appender->open && (error || write->log_error || appender_is_full(appender))) {
            int sealed = seal_chunk(write);
            appender->open = false;
            error = error ? error : sealed;
        }
    }
    return error;
}

/* An append has the write lock already. */
static int write_once(struct client_file *file, struct write_series *series, const struct piece *pieces,
                      size_t count, bool is_append)
{
    struct client *client = file->client;
    struct write write = {.client = client,
                          .file = file,
                          .appender = &client->appenders[file->ticket->tier],
                          .is_append = is_append,
                          .series = series};
    int error = is_append ? 0 : client_take_lock(file, &client->write_lock);

    if (error)
        return error;
    error = append_pieces(&write, pieces, count);
    if (!is_append)
        pthread_mutex_unlock(&client->write_lock);
    return error;
}

/* Sets `*again` if an earlier write of another node has a higher stamp. The commit has raised our clock above
 * it, so a second write can lose only to one that runs at the same time. */
static int commit_series(struct client_file *file, const struct write_series *series, bool is_append,
                         bool *again)
{
    uint64_t conflict;

    *again = false;
    if (series->lowest_unleased == UINT64_MAX)
        return 0;
    if (file->ticket->consistency != CONSISTENCY_POSIX && !is_append) {
        atomic_store_explicit(&file->unpublished, true, memory_order_relaxed);
        return 0;
    }
    const int error = client_commit(file, &conflict);
    *again = !error && series->lowest_unleased <= max_u64(series->conflict, conflict);
    return error;
}

static int write_to_cache(struct client_file *file, const struct piece *pieces, size_t count, bool is_append)
{
    bool again = true;
    int error = 0;

    for (int round = 0; !error && again && round < 2; round++) {
        struct write_series series = NEW_WRITE_SERIES;

        error = write_once(file, &series, pieces, count, is_append);
        error = error ? error : commit_series(file, &series, is_append, &again);
    }
    return error;
}

static int check_writable(const struct client_file *file)
{
    if (!(file->ticket->flags & (OPEN_WRITE | OPEN_STAGE)))
        return explain(-EACCES, "cannot write to %s: it is not open for writing", file->path);
    if (is_remote(file))
        return client_is_demoted(file) ? -ERR_DEMOTED : 0;
    /* Nothing is logged once the server is gone, or recovery would apply a write that was reported as
     * failed. */
    if (!control_is_live(file->client->control))
        return link_lost();
    return atomic_load_explicit(&file->slot->flags, memory_order_relaxed) & SLOT_DEMOTED ? -ERR_DEMOTED : 0;
}

int client_write_part(struct client_file *file, struct write_series *series, const struct piece *pieces,
                      size_t count)
{
    SERVE_DRAFT(file, draft_write(file, pieces, count));
    int error = pieces_check(file, pieces, count, true);

    error = error ? error : check_writable(file);
    error = error             ? error
            : is_remote(file) ? remote_write(file, pieces, count)
            : series          ? write_once(file, series, pieces, count, false)
                              : write_to_cache(file, pieces, count, false);
    return error == -ERR_DEMOTED ? demoted_write(file, pieces, count) : error;
}

int client_end_series(struct client_file *file, const struct write_series *series, bool *again)
{
    /* No part needs a commit while the file is a draft. */
    if (file->draft && series->lowest_unleased != UINT64_MAX)
        file = draft_real(file);
    const int error = commit_series(file, series, false, again);

    *again |= error == -ERR_DEMOTED;
    return error == -ERR_DEMOTED ? 0 : error;
}

int client_write(struct client_file *file, const struct piece *pieces, size_t count)
{
    return client_write_part(file, NULL, pieces, count);
}

/* Takes the slot's lock, if the file is solo. The server changes the flags and then looks at that lock, so it
 * either waits for this append or is seen here. */
static bool lock_slot(const struct client_file *file)
{
    struct file_slot *slot = file->slot;

    for (unsigned tries = 0; (atomic_load(&slot->flags) & (SLOT_SOLO | SLOT_DEMOTED)) == SLOT_SOLO &&
                             control_is_live(file->client->control);
         tries++) {
        if (atomic_compare_exchange_strong(&slot->appender, &(uint32_t){0}, file->client->ring_number + 1)) {
            if ((atomic_load(&slot->flags) & (SLOT_SOLO | SLOT_DEMOTED)) == SLOT_SOLO)
                return true;
            atomic_store(&slot->appender, 0);
        } else if (tries < APPEND_SPINS) {
            sched_yield();
        } else {
            sleep_seconds(APPEND_POLL_SECONDS);
        }
    }
    return false;
}

static int write_at_end(struct client_file *file, struct piece *pieces, size_t count, uint64_t cached_size)
{
    uint64_t end;
    int error = client_true_size(file, cached_size, &end);

    for (size_t i = 0; !error && i < count; end += pieces[i++].length)
        pieces[i].offset = end;
    error = error ? error : pieces_check(file, pieces, count, true);
    return error ? error : write_to_cache(file, pieces, count, true);
}

static int append_with_home_lock(struct client_file *file, struct piece *pieces, size_t count)
{
    struct link *link = &file->client->link;
    uint64_t size;
    int error =
        link_call(link, CALL(lock, file->ticket->home.file, APPEND_LOCK, link->server.session), ANSWER(size));

    if (error)
        return error;
    error = write_at_end(file, pieces, count, size);
    link_post(link, CALL(unlock, file->ticket->home.file, APPEND_LOCK, link->server.session));
    return error;
}

/* The write lock comes first, so that whoever has the file's lock waits for no other thread. */
int client_append(struct client_file *file, struct piece *pieces, size_t count)
{
    SERVE_DRAFT(file, draft_append(file, pieces, count));
    int error = check_writable(file);

    if (!error && is_remote(file))
        return remote_append(file, pieces, count);
    error = error ? error : client_take_lock(file, &file->client->write_lock);
    if (error)
        return error;
    if (lock_slot(file)) {
        error = write_at_end(file, pieces, count, atomic_load(&file->slot->size));
        atomic_store(&file->slot->appender, 0);
    } else {
        error = append_with_home_lock(file, pieces, count);
    }
    pthread_mutex_unlock(&file->client->write_lock);
    return error;
}
