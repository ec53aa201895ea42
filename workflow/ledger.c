/* Server 0's copy of all locks. No grant waits for it. It ends the waits that cannot end by themselves, since
 * only here can the error tell what the other programs wait for, and it writes the state file. */
#include "workflow/deadlock.h"
#include "workflow/describe.h"
#include "workflow/internal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define JUDGE_INTERVAL 0.25

/* The copies of the locks are of slightly different ages, and together may show a circle that never existed.
 * A circle is real if all its waits have lasted this many seconds. */
#define DEADLOCK_AGE 1.0

/* The state file is rewritten whole, so less often as it grows. */
#define MIRROR_DELAY 0.1
#define MIRROR_DELAY_PER_LOCK 1e-4

#define OTHER_WAITS_NAMED 8

struct ledger_entry {
    struct lock lock; /* Without `read_by`. */
    UT_hash_handle hh;
};

struct waiters {
    struct waiter *all;
    size_t count;
};

static void free_entry(struct ledger_entry *entry)
{
    lock_clear(&entry->lock);
    free(entry);
}

static void schedule_mirror(struct ledger *ledger, double now)
{
    double delay = MIRROR_DELAY + MIRROR_DELAY_PER_LOCK * HASH_COUNT(ledger->entries);
    ledger->mirror_at = fmin(ledger->mirror_at, now + delay);
}

int ledger_on_erase(struct workflow *workflow, int from, const struct note *note)
{
    (void)from;
    struct ledger_entry *entry;
    HASH_FIND_STR(workflow->ledger.entries, note->key, entry);
    if (entry) {
        HASH_DEL(workflow->ledger.entries, entry);
        free_entry(entry);
    }
    schedule_mirror(&workflow->ledger, workflow_now(workflow));
    return 0;
}

static int read_record(const struct note *note, double now, struct lock *lock)
{
    struct lock_record record;
    if (note->body_length < sizeof record)
        return -EPROTO;
    memcpy(&record, note->body, sizeof record);
    size_t length = note->body_length - sizeof record;
    if (length % sizeof(struct claim) || length / sizeof(struct claim) != record.claim_count ||
        (unsigned)record.facts.state >= STATE_COUNT)
        return -EPROTO;

    if (lock_init(lock, note->key, note->text) < 0 || !(lock->claims = malloc(length + 1)))
        return -ENOMEM;
    lock->facts = record.facts;
    lock->claim_count = record.claim_count;
    memcpy(lock->claims, (const char *)note->body + sizeof record, length);
    for (size_t i = 0; i < lock->claim_count; i++)
        lock->claims[i].since += now;
    return 0;
}

int ledger_on_record(struct workflow *workflow, int from, const struct note *note)
{
    struct ledger *ledger = &workflow->ledger;
    double now = workflow_now(workflow);
    ledger_on_erase(workflow, from, note);

    struct ledger_entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return -ENOMEM;
    int error = read_record(note, now, &entry->lock);
    if (!error)
        HASH_ADD_KEYPTR(hh, ledger->entries, entry->lock.key, strlen(entry->lock.key), entry);
    if (!entry->hh.tbl) {
        free_entry(entry);
        return error ? error : -ENOMEM;
    }
    ledger->judge_at = fmin(ledger->judge_at, now + JUDGE_INTERVAL);
    return 0;
}

static int list_waiters(const struct ledger *ledger, struct waiters *waiters)
{
    size_t claims = 0;
    for (const struct ledger_entry *entry = ledger->entries; entry; entry = entry->hh.next)
        claims += entry->lock.claim_count;
    *waiters = (struct waiters){.all = calloc(claims + 1, sizeof *waiters->all)};
    if (!waiters->all)
        return -ENOMEM;

    for (const struct ledger_entry *entry = ledger->entries; entry; entry = entry->hh.next)
        for (size_t i = 0; i < entry->lock.claim_count; i++)
            if (!claim_is_held(&entry->lock.claims[i]))
                waiters->all[waiters->count++] = (struct waiter){&entry->lock, &entry->lock.claims[i]};
    return 0;
}

static uint64_t job_of(const struct waiter *waiter)
{
    return waiter->claim->terms.program.job;
}

/* Whether this is only another rank of the waiter before it. */
static bool repeats(const struct waiter *waiters, size_t i)
{
    return i > 0 && waiters[i].lock == waiters[i - 1].lock && job_of(&waiters[i]) == job_of(&waiters[i - 1]);
}

static void describe_waiter(FILE *out, const struct waiter *waiter, const char *verb)
{
    describe_program(out, &waiter->claim->terms.program);
    fprintf(out, " %s ", verb);
    describe_wait(out, waiter->lock, waiter->claim);
    fputc('.', out);
}

static void tell_home(struct workflow *workflow, const struct waiter *waiter, enum note_type type, int error,
                      const char *text)
{
    struct note note = {.head = {.type = type, .value = error, .id = waiter->claim->id},
                        .key = waiter->lock->key,
                        .text = text};
    note_send(workflow, key_home(workflow, waiter->lock->key), &note);
}

/* Of two programs that wait for each other's files, the second to give up should still name both. */
static void remember_failure(struct ledger *ledger, const struct waiter *waiter)
{
    char text[TEXT_MAX];
    FILE *out = text_open(text);
    if (!out)
        return;
    describe_waiter(out, waiter, "gave up waiting");
    fclose(out);

    size_t slot = 0;
    while (slot < FAILURES_KEPT - 1 && ledger->failures[slot].job != job_of(waiter))
        slot++;
    free(ledger->failures[slot].text);
    memmove(ledger->failures + 1, ledger->failures, slot * sizeof *ledger->failures);
    ledger->failures[0] = (struct failure){job_of(waiter), strdup(text)};
}

static void describe_others(FILE *out, const struct ledger *ledger, const struct waiters *waiters,
                            uint64_t job)
{
    size_t named = 0;
    for (size_t i = 0; i < waiters->count && named < OTHER_WAITS_NAMED; i++) {
        if (job_of(&waiters->all[i]) == job || repeats(waiters->all, i))
            continue;
        fputs(" Meanwhile ", out);
        describe_waiter(out, &waiters->all[i], "waits");
        named++;
    }
    for (size_t i = 0; i < FAILURES_KEPT; i++)
        if (ledger->failures[i].text && ledger->failures[i].job != job)
            fprintf(out, " Earlier %s", ledger->failures[i].text);
}

static bool is_overdue(const struct waiter *waiter, double now)
{
    return now - waiter->claim->since >= waiter->claim->terms.timeout;
}

static void refuse_overdue(struct workflow *workflow, const struct waiters *waiters, double now)
{
    for (size_t i = 0; i < waiters->count; i++) {
        const struct waiter *waiter = &waiters->all[i];
        if (!is_overdue(waiter, now))
            continue;
        char text[TEXT_MAX];
        FILE *out = text_open(text);
        if (out) {
            fputs("timed out (UNIVISTOR_WORKFLOW_TIMEOUT): ", out);
            describe_waiter(out, waiter, "waited");
            describe_others(out, &workflow->ledger, waiters, job_of(waiter));
            fclose(out);
        }
        tell_home(workflow, waiter, NOTE_REFUSE, -ETIMEDOUT, text);
    }
    for (size_t i = 0; i < waiters->count; i++)
        if (is_overdue(&waiters->all[i], now))
            remember_failure(&workflow->ledger, &waiters->all[i]);
}

static void refuse_program(struct workflow *workflow, const struct waiter *waiter, const char *text)
{
    for (size_t i = 0; i < waiter->lock->claim_count; i++) {
        struct waiter rank = {waiter->lock, &waiter->lock->claims[i]};
        if (job_of(&rank) == job_of(waiter) && !claim_is_held(rank.claim))
            tell_home(workflow, &rank, NOTE_REFUSE, -EDEADLK, text);
    }
}

static void break_circle(struct workflow *workflow, const struct waiter *circle, size_t count)
{
    /* If a waiter in the circle is held up only by the queue, letting it pass ends the deadlock without an
     * error. */
    for (size_t i = 0; i < count; i++) {
        if (circle[i].claim->obstacle == OBSTACLE_QUEUE) {
            tell_home(workflow, &circle[i], NOTE_PASS, 0, NULL);
            return;
        }
    }

    char text[TEXT_MAX];
    FILE *out = text_open(text);
    if (out) {
        fputs("deadlock:", out);
        for (size_t i = 0; i < count; i++) {
            fputc(' ', out);
            describe_waiter(out, &circle[i], "waits");
        }
        fputs(" One of them has to close its file before it opens the next.", out);
        fclose(out);
    }
    for (size_t i = 0; i < count; i++)
        refuse_program(workflow, &circle[i], text);
}

/* Overwrites `waiters`. */
static void end_deadlock(struct workflow *workflow, struct waiters *waiters, double now)
{
    size_t count = 0;
    for (size_t i = 0; i < waiters->count; i++) {
        waiters->all[count] = waiters->all[i];
        count += now - waiters->all[count].claim->since >= DEADLOCK_AGE && !repeats(waiters->all, count);
    }
    count = deadlock_find(waiters->all, count);
    if (count)
        break_circle(workflow, waiters->all, count);
}

static void judge(struct workflow *workflow, double now)
{
    struct waiters waiters;
    workflow->ledger.judge_at = now + JUDGE_INTERVAL;
    if (list_waiters(&workflow->ledger, &waiters) < 0)
        return;
    if (waiters.count == 0)
        workflow->ledger.judge_at = INFINITY;
    refuse_overdue(workflow, &waiters, now);
    end_deadlock(workflow, &waiters, now);
    free(waiters.all);
}

static int by_path(const struct ledger_entry *a, const struct ledger_entry *b)
{
    return strcmp(a->lock.path, b->lock.path);
}

static void mirror(struct workflow *workflow)
{
    struct ledger *ledger = &workflow->ledger;
    ledger->mirror_at = INFINITY;
    HASH_SORT(ledger->entries, by_path);

    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return;
    describe_columns(out);
    for (const struct ledger_entry *entry = ledger->entries; entry; entry = entry->hh.next)
        describe_lock(out, &entry->lock);
    if (fclose(out) == 0)
        workflow->host.mirror(workflow->host.arg, text, length);
    else
        free(text);
}

double ledger_tick(struct workflow *workflow, double now)
{
    struct ledger *ledger = &workflow->ledger;
    if (now >= ledger->judge_at)
        judge(workflow, now);
    if (now >= ledger->mirror_at)
        mirror(workflow);
    return fmin(ledger->judge_at, ledger->mirror_at);
}

void ledger_destroy(struct workflow *workflow)
{
    struct ledger *ledger = &workflow->ledger;
    struct ledger_entry *entry = ledger->entries;
    HASH_CLEAR(hh, ledger->entries);
    for (struct ledger_entry *next; entry; entry = next) {
        next = entry->hh.next;
        free_entry(entry);
    }
    for (size_t i = 0; i < FAILURES_KEPT; i++)
        free(ledger->failures[i].text);
}
