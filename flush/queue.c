#include "flush/queue.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "flush/pace.h"

#include <math.h>

#define AT_A_TIME 16         /* This many flushes run at once on a file system, unless more are pressing. */
#define PATIENCE_SECONDS 2.0 /* A flush waits no longer for a burst of writes to end. */
#define TIMED_SECONDS 0.25   /* How often the flushes that are due later are looked at. */
#define MOST_BACKOFF 60.0

enum phase {
    PHASE_IDLE,
    PHASE_HELD, /* Asked for, but there are holds or it is deferred. */
    PHASE_QUEUED,
    PHASE_RUNNING,
    PHASE_RUNNING_THEN_AGAIN,
};

/* The flushes of one file system. */
struct disk_queue {
    uint64_t disk;
    struct flush_entry *waiting;
    unsigned running;
    struct disk_queue *next;
};

struct flush_queue {
    struct flush_queue_host host;
    struct disk_queue *disks;
    struct flush_entry *timed;
    double timed_seen_at;
    double alarm_at; /* The time of the earliest alarm that is set, or INFINITY. */
    unsigned short_of_space;
};

struct flush_entry {
    struct flush_queue *queue;
    struct disk_queue *disk;
    void *file;
    enum phase phase;
    bool is_urgent;
    bool is_pressing;
    bool is_deferred;
    unsigned holds;
    unsigned waiters;
    uint64_t begun; /* Flushes are numbered from 1. */
    uint64_t ended;
    double queued_at;
    double due_at; /* It is 0 unless the entry is in the queue's `timed` list. */
    double backoff;
    int error;
    char *failure;
    struct flush_entry *prev, *next;
    struct flush_entry *timed_prev, *timed_next;
};

struct flush_queue *flush_queue_create(const struct flush_queue_host *host)
{
    struct flush_queue *queue = NEW(struct flush_queue);

    *queue = (struct flush_queue){.host = *host, .alarm_at = INFINITY};
    return queue;
}

bool flush_queue_is_short_of_space(const struct flush_queue *queue)
{
    return queue->short_of_space > 0;
}

struct flush_entry *flush_entry_create(struct flush_queue *queue, uint64_t disk, void *file)
{
    struct flush_entry *entry = NEW(struct flush_entry);

    *entry = (struct flush_entry){.queue = queue, .file = file};
    LL_SEARCH_SCALAR(queue->disks, entry->disk, disk, disk);
    if (!entry->disk) {
        entry->disk = NEW(struct disk_queue);
        entry->disk->disk = disk;
        LL_PREPEND(queue->disks, entry->disk);
    }
    return entry;
}

static void set_alarm(struct flush_queue *queue, double seconds)
{
    const double at = seconds_now() + seconds;

    if (at >= queue->alarm_at)
        return;
    queue->alarm_at = at;
    queue->host.set_alarm(queue->host.arg, seconds);
}

static void set_phase(struct flush_entry *entry, enum phase phase)
{
    if (entry->phase == PHASE_QUEUED) /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is listed. */
        DL_DELETE(entry->disk->waiting, entry);
    entry->phase = phase;
    if (phase == PHASE_QUEUED) {
        entry->queued_at = seconds_now();
        DL_APPEND(entry->disk->waiting, entry);
    }
}

static bool is_kept_back(const struct flush_entry *entry)
{
    return entry->holds > 0 || (entry->is_deferred && !entry->is_pressing);
}

static void enqueue(struct flush_entry *entry)
{
    set_phase(entry, is_kept_back(entry) ? PHASE_HELD : PHASE_QUEUED);
}

/* Call this after a change to what keeps the flush back. */
static void requeue(struct flush_entry *entry)
{
    if (entry->phase == (is_kept_back(entry) ? PHASE_QUEUED : PHASE_HELD))
        enqueue(entry);
}

static void untime(struct flush_entry *entry)
{
    if (entry->due_at > 0)
        DL_DELETE2(entry->queue->timed, entry, timed_prev, timed_next);
    entry->due_at = 0;
}

static void begin(struct flush_entry *entry)
{
    untime(entry);
    set_phase(entry, PHASE_RUNNING);
    entry->begun++;
    entry->disk->running++;
    entry->queue->host.begin(entry->file);
}

/* Applications that overflow a tier need the flush more than the cores. */
static bool must_yield(const struct flush_entry *entry)
{
    const struct flush_queue_host *host = &entry->queue->host;

    return !entry->is_urgent && host->quiet_for(host->arg) < PACE_QUIET_SECONDS &&
           seconds_now() - entry->queued_at < PATIENCE_SECONDS &&
           host->since_spill(host->arg) > PATIENCE_SECONDS;
}

static void dispatch(struct flush_queue *queue, const struct disk_queue *disk)
{
    while (disk->waiting && disk->running < AT_A_TIME && !must_yield(disk->waiting))
        begin(disk->waiting);
    if (disk->waiting && disk->running < AT_A_TIME)
        set_alarm(queue, PACE_QUIET_SECONDS);
}

uint64_t flush_request(struct flush_entry *entry, enum haste haste, bool running_suffices)
{
    const uint64_t next = entry->begun + 1;
    const bool hurries = haste != HASTE_BACKGROUND && !entry->is_urgent;

    entry->is_urgent |= hurries;
    entry->is_pressing |= haste == HASTE_AT_ONCE;
    requeue(entry);
    if (flush_is_running(entry)) {
        if (hurries)
            entry->queue->host.hurry(entry->file);
        if (running_suffices)
            return entry->begun;
        entry->phase = PHASE_RUNNING_THEN_AGAIN;
        return next;
    }
    if (entry->phase == PHASE_IDLE)
        enqueue(entry);
    if (haste == HASTE_AT_ONCE && entry->phase == PHASE_QUEUED)
        begin(entry);
    dispatch(entry->queue, entry->disk);
    return next;
}

void flush_request_later(struct flush_entry *entry, double seconds)
{
    if (entry->due_at > 0) {
        entry->due_at = fmin(entry->due_at, seconds_now() + seconds);
        return;
    }
    entry->due_at = seconds_now() + seconds;
    DL_APPEND2(entry->queue->timed, entry, timed_prev, timed_next);
    set_alarm(entry->queue, TIMED_SECONDS);
}

static void enqueue_due(struct flush_queue *queue, double now)
{
    for (struct flush_entry *entry = queue->timed, *next; entry; entry = next) {
        next = entry->timed_next;
        if (entry->due_at > now)
            continue;
        untime(entry);
        if (entry->phase == PHASE_RUNNING)
            entry->phase = PHASE_RUNNING_THEN_AGAIN;
        else if (entry->phase == PHASE_IDLE)
            enqueue(entry);
    }
    queue->timed_seen_at = now;
}

void flush_queue_tick(struct flush_queue *queue)
{
    const double now = seconds_now();

    /* An alarm that an earlier one overtook must not start a second series of them. */
    if (now < queue->alarm_at - PACE_QUIET_SECONDS / 2)
        return;
    queue->alarm_at = INFINITY;
    if (now - queue->timed_seen_at >= TIMED_SECONDS / 2)
        enqueue_due(queue, now);
    for (const struct disk_queue *disk = queue->disks; disk; disk = disk->next)
        dispatch(queue, disk);
    if (queue->timed)
        set_alarm(queue, TIMED_SECONDS);
}

bool flush_has_ended(const struct flush_entry *entry, uint64_t number)
{
    return entry->ended >= number;
}

static bool is_lack_of_space(int error)
{
    return error == -ENOSPC || error == -EDQUOT;
}

static void set_result(struct flush_entry *entry, int error, const char *failure)
{
    entry->queue->short_of_space += is_lack_of_space(error) - is_lack_of_space(entry->error);
    entry->error = error;
    entry->backoff = error ? fmin(fmax(2 * entry->backoff, 1), MOST_BACKOFF) : 0;
    must_set_text(&entry->failure, failure);
}

void flush_entry_free(struct flush_entry *entry)
{
    INVARIANT(entry->phase == PHASE_IDLE && entry->due_at == 0);
    set_result(entry, 0, NULL);
    free(entry);
}

void flush_withdraw(struct flush_entry *entry)
{
    set_phase(entry, flush_is_running(entry) ? PHASE_RUNNING : PHASE_IDLE);
    untime(entry);
}

void flush_ended(struct flush_entry *entry, int error, bool retries)
{
    const bool again = entry->phase == PHASE_RUNNING_THEN_AGAIN || error == -ERR_CANCELLED;

    INVARIANT(flush_is_running(entry));
    if (error != -ERR_CANCELLED) {
        const char *failure = error ? explanation(error) : NULL;

        if (error && error != entry->error && entry->waiters == 0)
            log_warning("%s", failure);
        set_result(entry, error, failure);
        entry->ended = entry->begun;
        if (error && retries)
            flush_request_later(entry, entry->backoff);
    }
    entry->disk->running--;
    entry->is_urgent &= again;
    entry->is_pressing &= again;
    entry->phase = PHASE_IDLE;
    if (again)
        enqueue(entry);
    dispatch(entry->queue, entry->disk);
}

void flush_count_hold(struct flush_entry *entry, int change)
{
    entry->holds += (unsigned)change;
    requeue(entry);
    /* The flush does not begin at once, because whoever held it back is about to change the file. */
    if (entry->phase == PHASE_QUEUED)
        set_alarm(entry->queue, PACE_QUIET_SECONDS);
}

void flush_defer(struct flush_entry *entry, bool is_deferred)
{
    if (entry->is_deferred == is_deferred)
        return;
    entry->is_deferred = is_deferred;
    requeue(entry);
    dispatch(entry->queue, entry->disk);
}

bool flush_is_pressing(const struct flush_entry *entry)
{
    return entry->is_pressing;
}

bool flush_is_held(const struct flush_entry *entry)
{
    return entry->holds > 0;
}

void flush_count_waiter(struct flush_entry *entry, int change)
{
    entry->waiters += (unsigned)change;
}

bool flush_has_waiters(const struct flush_entry *entry)
{
    return entry->waiters > 0;
}

bool flush_is_running(const struct flush_entry *entry)
{
    return entry->phase == PHASE_RUNNING || entry->phase == PHASE_RUNNING_THEN_AGAIN;
}

bool flush_is_coming(const struct flush_entry *entry)
{
    return entry->phase != PHASE_IDLE;
}

bool flush_is_urgent(const struct flush_entry *entry)
{
    return entry->is_urgent;
}

const char *flush_failure(const struct flush_entry *entry)
{
    return entry->failure;
}

int flush_result(const struct flush_entry *entry)
{
    return entry->error ? explain(entry->error, "%s", entry->failure) : 0;
}
