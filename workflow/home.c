/* The locks whose keys hash to this server: applies what origins and the ledger send, tells each claim's
 * origin of news at once, and the ledger in batches. */
#include "workflow/describe.h"
#include "workflow/internal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#define PUBLISH_DELAY 0.02

/* Idle locks stay, for `status` and the state file, until there are this many newer ones. */
#define IDLE_LOCKS_KEPT 4096

struct home_entry {
    struct lock lock;
    bool published;                 /* The ledger has it. */
    struct home_entry *prev, *next; /* In `changed`. */
    UT_hash_handle hh;
};

static struct home_entry *find_entry(const struct home *home, const char *key)
{
    struct home_entry *entry;
    HASH_FIND_STR(home->entries, key, entry);
    return entry;
}

static struct home_entry *need_entry(struct home *home, const char *key, const char *path)
{
    struct home_entry *entry = find_entry(home, key);
    if (entry)
        return entry;
    entry = calloc(1, sizeof *entry);
    if (!entry)
        return NULL;
    if (lock_init(&entry->lock, key, path) == 0)
        HASH_ADD_KEYPTR(hh, home->entries, entry->lock.key, strlen(key), entry);
    if (entry->hh.tbl)
        return entry;
    lock_clear(&entry->lock);
    free(entry);
    return NULL;
}

static void unlist(struct home *home, struct home_entry *entry)
{
    if (entry->prev)
        DL_DELETE(home->changed, entry);
    entry->prev = NULL;
}

static void free_entry(struct home *home, struct home_entry *entry)
{
    unlist(home, entry);
    HASH_DEL(home->entries, entry); // NOLINT(clang-analyzer-unix.Malloc): it cannot follow uthash.
    lock_clear(&entry->lock);
    free(entry);
}

static void withdraw(struct workflow *workflow, struct home_entry *entry)
{
    if (entry->published)
        note_send(workflow, LEDGER_SERVER, &(struct note){.head.type = NOTE_ERASE, .key = entry->lock.key});
    entry->published = false;
}

static void send_verdict(struct workflow *workflow, uint64_t id, int verdict, uint64_t version,
                         const char *text)
{
    struct note note = {.head = {.type = NOTE_VERDICT, .value = verdict, .id = id, .version = version},
                        .text = text};
    note_send(workflow, id_origin(id), &note);
}

static void tell_origin(struct workflow *workflow, const struct lock *lock, const struct claim *claim)
{
    if (claim_is_held(claim)) {
        send_verdict(workflow, claim->id, claim->terms.exists ? VERDICT_GRANTED : VERDICT_GRANTED_ABSENT,
                     lock->facts.version, NULL);
        return;
    }
    bool abandoned = claim->obstacle == OBSTACLE_ABANDONED;
    char text[TEXT_MAX];
    FILE *out = text_open(text);
    if (out) {
        if (abandoned)
            describe_abandoned(out, lock);
        else
            describe_wait(out, lock, claim);
        fclose(out);
    }
    send_verdict(workflow, claim->id, abandoned ? -EIO : VERDICT_WAIT, lock->facts.version, text);
}

/* Tells each origin whose claim has news. Returns whether any had. */
static bool tell_news(struct workflow *workflow, struct lock *lock)
{
    bool any = false;
    for (size_t i = 0; i < lock->claim_count;) {
        struct claim *claim = &lock->claims[i];
        if (claim->news)
            tell_origin(workflow, lock, claim);
        any |= claim->news;
        claim->news = false;
        /* A claim on an abandoned file holds nobody up, so releasing it changes nothing for the claims
         * already visited. */
        if (claim->obstacle == OBSTACLE_ABANDONED)
            lock_release(lock, claim->id, OUTCOME_NOTHING);
        else
            i++;
    }
    return any;
}

static bool is_worth_keeping(const struct lock *lock)
{
    if (!lock_is_idle(lock))
        return true;
    return lock->key[0] != INODE_KEY_MARK && lock->facts.content != CONTENT_UNKNOWN;
}

/* Must be called after every change to a lock. May free `entry`. */
static void announce(struct workflow *workflow, struct home_entry *entry)
{
    struct home *home = &workflow->home;
    tell_news(workflow, &entry->lock);
    if (!is_worth_keeping(&entry->lock)) {
        withdraw(workflow, entry);
        free_entry(home, entry);
    } else if (!entry->prev) {
        DL_APPEND(home->changed, entry);
        home->publish_at = fmin(home->publish_at, workflow_now(workflow) + PUBLISH_DELAY);
    }
}

/* The lock of an inode goes by the name under which it was last asked for. */
static void rename_lock(struct lock *lock, const char *path)
{
    char *copy = strcmp(lock->path, path) == 0 ? NULL : strdup(path);
    if (copy) {
        free(lock->path);
        lock->path = copy;
    }
}

int home_on_claim(struct workflow *workflow, int from, const struct note *note)
{
    if (note->head.terms.mode >= CLAIM_MODE_COUNT || id_origin(note->head.id) != from)
        return -EPROTO;
    struct home_entry *entry = need_entry(&workflow->home, note->key, note->text);
    if (!entry || lock_claim(&entry->lock, note->head.id, &note->head.terms, workflow_now(workflow)) < 0)
        send_verdict(workflow, note->head.id, -ENOMEM, 0, NULL);
    if (entry) {
        rename_lock(&entry->lock, note->text);
        announce(workflow, entry);
    }
    return 0;
}

int home_on_look(struct workflow *workflow, int from, const struct note *note)
{
    (void)from;
    struct home_entry *entry = find_entry(&workflow->home, note->key);
    if (!entry)
        return 0;
    lock_look(&entry->lock, note->head.id, note->head.value != 0, note->head.version);
    if (tell_news(workflow, &entry->lock))
        announce(workflow, entry);
    return 0;
}

int home_on_release(struct workflow *workflow, int from, const struct note *note)
{
    (void)from;
    if ((uint32_t)note->head.value >= OUTCOME_COUNT)
        return -EPROTO;
    struct home_entry *entry = find_entry(&workflow->home, note->key);
    if (entry) {
        lock_release(&entry->lock, note->head.id, (enum outcome)note->head.value);
        announce(workflow, entry);
    }
    return 0;
}

int home_on_notice(struct workflow *workflow, int from, const struct note *note)
{
    (void)from;
    if ((uint32_t)note->head.value >= NOTICE_COUNT)
        return -EPROTO;
    struct home_entry *entry = note->head.value == NOTICE_REPLACED
                                   ? need_entry(&workflow->home, note->key, note->key)
                                   : find_entry(&workflow->home, note->key);
    if (entry) {
        lock_notice(&entry->lock, (enum notice)note->head.value, &note->head.terms.program);
        announce(workflow, entry);
    }
    return 0;
}

int home_on_refuse(struct workflow *workflow, int from, const struct note *note)
{
    (void)from;
    if (note->head.value >= 0)
        return -EPROTO;
    struct home_entry *entry = find_entry(&workflow->home, note->key);
    const struct claim *claim = entry ? lock_find(&entry->lock, note->head.id) : NULL;
    if (claim && !claim_is_held(claim)) {
        send_verdict(workflow, claim->id, note->head.value, 0, note->text);
        lock_release(&entry->lock, claim->id, OUTCOME_NOTHING);
        announce(workflow, entry);
    }
    return 0;
}

int home_on_pass(struct workflow *workflow, int from, const struct note *note)
{
    (void)from;
    struct home_entry *entry = find_entry(&workflow->home, note->key);
    if (entry) {
        lock_pass(&entry->lock, note->head.id);
        announce(workflow, entry);
    }
    return 0;
}

static int publish(struct workflow *workflow, struct home_entry *entry, double now)
{
    const struct lock *lock = &entry->lock;
    if (!lock_is_shown(lock)) {
        withdraw(workflow, entry);
        return 0;
    }

    size_t length = sizeof(struct lock_record) + lock->claim_count * sizeof(struct claim);
    struct lock_record *record = malloc(length);
    if (!record)
        return -ENOMEM;
    *record = (struct lock_record){lock->facts, lock->claim_count};
    struct claim *claims = (struct claim *)(record + 1);
    for (size_t i = 0; i < lock->claim_count; i++) {
        claims[i] = lock->claims[i];
        claims[i].since -= now;
    }

    struct note note = {.head.type = NOTE_RECORD,
                        .key = lock->key,
                        .text = lock->path,
                        .body = record,
                        .body_length = length};
    int error = note_send(workflow, LEDGER_SERVER, &note);
    entry->published |= !error;
    free(record);
    return error;
}

static void trim(struct workflow *workflow)
{
    struct home *home = &workflow->home;
    size_t idle = 0;
    for (struct home_entry *entry = home->entries; entry; entry = entry->hh.next)
        idle += lock_is_idle(&entry->lock);
    for (struct home_entry *entry = home->entries, *next; entry && idle > IDLE_LOCKS_KEPT; entry = next) {
        next = entry->hh.next;
        if (lock_is_idle(&entry->lock)) {
            withdraw(workflow, entry);
            free_entry(home, entry);
            idle--;
        }
    }
    home->trim_above = HASH_COUNT(home->entries) + IDLE_LOCKS_KEPT / 8;
}

double home_tick(struct workflow *workflow, double now)
{
    struct home *home = &workflow->home;
    if (now < home->publish_at)
        return home->publish_at;

    if (HASH_COUNT(home->entries) > home->trim_above)
        trim(workflow);
    while (home->changed && publish(workflow, home->changed, now) == 0)
        unlist(home, home->changed);
    home->publish_at = home->changed ? now + PUBLISH_DELAY : INFINITY;
    return home->publish_at;
}

void workflow_each_lock(const struct workflow *workflow, void (*visit)(void *arg, const struct lock *lock),
                        void *arg)
{
    for (const struct home_entry *entry = workflow->home.entries; entry; entry = entry->hh.next)
        if (lock_is_shown(&entry->lock))
            visit(arg, &entry->lock);
}

void home_destroy(struct workflow *workflow)
{
    for (struct home_entry *entry = workflow->home.entries, *next; entry; entry = next) {
        next = entry->hh.next;
        free_entry(&workflow->home, entry);
    }
}
