/* When each file of one home is flushed: in the order of the requests, a few at a time on each file system,
 * after bursts of writes, and again after a failure. A file system that hangs holds up only its own files.
 *
 * One thread owns it, and no call waits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct flush_queue;

/* One file's place in the queue, and the result of its last flush. */
struct flush_entry;

/* `file` is what `flush_entry_create` was given. None of these may call back into the queue. */
struct flush_queue_host {
    void *arg;

    /* Seconds since applications last wrote or asked for something; and since they last overflowed a tier. */
    double (*quiet_for)(void *arg);
    double (*since_spill)(void *arg);

    /* Has `flush_queue_tick` called after `seconds`, give or take a millisecond. */
    void (*set_alarm)(void *arg, double seconds);

    /* Has the file flushed, and then `flush_ended` called. */
    void (*begin)(void *file);

    /* Somebody has begun to wait for the flush that is running. */
    void (*hurry)(void *file);
};

struct flush_queue *flush_queue_create(const struct flush_queue_host *host);
void flush_queue_tick(struct flush_queue *queue);

/* Whether the last flush of some file failed for lack of space or quota. */
bool flush_queue_is_short_of_space(const struct flush_queue *queue);

/* Files with the same `disk` are on one file system. An entry is freed once withdrawn, with no flush running.
 */
struct flush_entry *flush_entry_create(struct flush_queue *queue, uint64_t disk, void *file);
void flush_entry_free(struct flush_entry *entry);

enum haste {
    HASTE_BACKGROUND, /* It yields to writers. */
    HASTE_IN_ORDER,   /* At full speed, in its place in the queue. */
    HASTE_AT_ONCE,    /* The flush is pressing: it begins even if it is deferred. */
};

/* Asks for a flush of all that was written so far. `running_suffices` says that a flush that is running has
 * all of that. Returns the number of that flush, for `flush_has_ended`. */
uint64_t flush_request(struct flush_entry *entry, enum haste haste, bool running_suffices);
void flush_request_later(struct flush_entry *entry, double seconds);
bool flush_has_ended(const struct flush_entry *entry, uint64_t number);

/* Forgets all requests. */
void flush_withdraw(struct flush_entry *entry);

/* Takes the result, explained. After -ERR_CANCELLED the flush is asked for anew. A failure is told to the
 * user if nobody waits to hear of it, and with `retries` it is tried again after a growing pause. */
void flush_ended(struct flush_entry *entry, int error, bool retries);

/* While there are holds, no flush of the file begins. `change` is 1 or -1. */
void flush_count_hold(struct flush_entry *entry, int change);
bool flush_is_held(const struct flush_entry *entry);

/* A deferred flush stays asked for, and begins only if it is pressing. */
void flush_defer(struct flush_entry *entry, bool is_deferred);
bool flush_is_pressing(const struct flush_entry *entry);

/* Counts those who wait for a result. */
void flush_count_waiter(struct flush_entry *entry, int change);
bool flush_has_waiters(const struct flush_entry *entry);

bool flush_is_running(const struct flush_entry *entry);
bool flush_is_coming(const struct flush_entry *entry); /* The flush is running or has been asked for. */
bool flush_is_urgent(const struct flush_entry *entry);

/* The first returns the explanation of the last flush's failure, or NULL. The second returns that flush's
 * error, explained, or 0. */
const char *flush_failure(const struct flush_entry *entry);
int flush_result(const struct flush_entry *entry);
