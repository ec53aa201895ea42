#include "workflow/lock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The holders of a lock, as one program sees them. */
struct holders {
    uint64_t job;
    bool known;
    bool own_reader;
    bool own_writer;
    bool other_reader;
    bool other_writer;
};

int lock_init(struct lock *lock, const char *key, const char *path)
{
    *lock = (struct lock){.key = strdup(key), .path = strdup(path), .facts.flush = DISK_FALLS_BEHIND};
    if (lock->key && lock->path)
        return 0;
    lock_clear(lock);
    return -ENOMEM;
}

void lock_clear(struct lock *lock)
{
    free(lock->key);
    free(lock->path);
    free(lock->read_by);
    free(lock->claims);
    *lock = (struct lock){0};
}

struct claim *lock_find(const struct lock *lock, uint64_t id)
{
    for (size_t i = 0; i < lock->claim_count; i++)
        if (lock->claims[i].id == id)
            return &lock->claims[i];
    return NULL;
}

static bool writes(const struct claim *claim)
{
    return claim->terms.mode == CLAIM_WRITE;
}

static bool must_wait(enum workflow_state state, const struct claim *claim)
{
    return state_after(state, writes(claim) ? WRITER_OPENS : READER_OPENS) == MUST_WAIT;
}

bool claims_conflict(const struct claim *a, const struct claim *b)
{
    return a->terms.program.job != b->terms.program.job &&
           must_wait(writes(a) ? STATE_WRITING : STATE_READING, b);
}

static void count_holder(struct holders *holders, const struct claim *claim)
{
    if (claim->terms.program.job == holders->job)
        *(writes(claim) ? &holders->own_writer : &holders->own_reader) = true;
    else
        *(writes(claim) ? &holders->other_writer : &holders->other_reader) = true;
}

static struct holders find_holders(const struct lock *lock, uint64_t job)
{
    struct holders holders = {.job = job, .known = true};
    for (size_t i = 0; i < lock->claim_count; i++)
        if (claim_is_held(&lock->claims[i]))
            count_holder(&holders, &lock->claims[i]);
    return holders;
}

static bool has_read(const struct lock *lock, uint64_t job)
{
    for (uint32_t i = 0; i < lock->facts.read_count; i++)
        if (lock->read_by[i] == job)
            return true;
    return false;
}

static bool is_author(const struct lock *lock, uint64_t job)
{
    return lock->facts.content != CONTENT_UNKNOWN && lock->facts.author.job == job;
}

static bool in_lockstep(const struct lock *lock)
{
    return lock->facts.readers > 0 && lock->facts.content == CONTENT_WHOLE;
}

static enum obstacle writer_content_obstacle(const struct lock *lock, const struct claim *claim,
                                             const struct holders *holders)
{
    if (!in_lockstep(lock) || holders->own_writer)
        return OBSTACLE_NONE;
    /* That the file was missing counts only if the program looked after this version was written. */
    if (!claim->terms.exists && claim->version == lock->facts.version)
        return OBSTACLE_NONE;
    bool reading = holders->own_reader && !is_author(lock, holders->job) && !has_read(lock, holders->job);
    return lock->facts.read_count + reading < lock->facts.readers ? OBSTACLE_UNREAD : OBSTACLE_NONE;
}

static enum obstacle reader_content_obstacle(const struct lock *lock, const struct claim *claim,
                                             const struct holders *holders)
{
    if (holders->own_reader || holders->own_writer || is_author(lock, holders->job))
        return OBSTACLE_NONE;
    if (!claim->terms.exists)
        return claim->terms.awaits ? OBSTACLE_ABSENT : OBSTACLE_NONE;
    if (lock->facts.content == CONTENT_ABANDONED)
        return OBSTACLE_ABANDONED;
    if (lock->facts.content == CONTENT_EMPTIED)
        return OBSTACLE_ABSENT;
    if (claim->terms.mode == CLAIM_READ && in_lockstep(lock) && has_read(lock, holders->job))
        return OBSTACLE_SEEN;
    return OBSTACLE_NONE;
}

/* `queued` says that an earlier waiter waits only for other claims, not for content. It is set here if
 * `claim` is such a waiter. */
static enum obstacle find_obstacle(const struct lock *lock, const struct claim *claim,
                                   const struct holders *holders, bool *queued)
{
    enum obstacle content = writes(claim) ? writer_content_obstacle(lock, claim, holders)
                                          : reader_content_obstacle(lock, claim, holders);
    enum obstacle obstacle = content;
    if (holders->other_writer && must_wait(STATE_WRITING, claim))
        obstacle = OBSTACLE_WRITER;
    else if (holders->other_reader && must_wait(STATE_READING, claim))
        obstacle = OBSTACLE_READER;
    else if (!content && *queued && !claim->passes && !holders->own_reader && !holders->own_writer)
        obstacle = OBSTACLE_QUEUE;

    *queued |= obstacle && !content;
    return obstacle;
}

static void step(struct lock *lock, enum workflow_event event)
{
    lock->facts.state = state_after(lock->facts.state, event);
}

static void follow_holders(struct lock *lock)
{
    struct lock_facts *facts = &lock->facts;
    struct holders holders = find_holders(lock, 0);
    bool writer = holders.own_writer || holders.other_writer;
    bool reader = !writer && (holders.own_reader || holders.other_reader);

    /* A flush event that came while the file was open is applied at the last close. */
    if (facts->state == STATE_WRITING && !writer) {
        step(lock, LAST_WRITER_CLOSES);
        step(lock, facts->flush);
    } else if (facts->state == STATE_READING && !reader) {
        step(lock, LAST_READER_CLOSES);
        if (facts->flush == FLUSH_STARTS)
            step(lock, FLUSH_STARTS);
    }

    if (writer && facts->state != STATE_WRITING)
        step(lock, WRITER_OPENS);
    else if (reader)
        step(lock, READER_OPENS);
}

/* Returns whether it granted anything. */
static bool serve_waiters(struct lock *lock)
{
    struct holders holders = {0};
    bool queued = false;
    bool granted = false;
    for (size_t i = 0; i < lock->claim_count; i++) {
        struct claim *claim = &lock->claims[i];
        if (claim_is_held(claim))
            continue;
        if (!holders.known || holders.job != claim->terms.program.job)
            holders = find_holders(lock, claim->terms.program.job);

        enum obstacle obstacle = find_obstacle(lock, claim, &holders, &queued);
        claim->news |= obstacle != claim->obstacle;
        claim->obstacle = obstacle;
        if (obstacle == OBSTACLE_NONE) {
            claim->version = lock->facts.version;
            count_holder(&holders, claim);
            granted = true;
        }
    }
    return granted;
}

static void decide(struct lock *lock)
{
    follow_holders(lock);
    /* A grant changes the obstacles of earlier waiters, and frees those of the same program. */
    while (serve_waiters(lock))
        follow_holders(lock);
}

int lock_claim(struct lock *lock, uint64_t id, const struct claim_terms *terms, double now)
{
    struct claim *claims = reallocarray(lock->claims, lock->claim_count + 1, sizeof *claims);
    if (!claims)
        return -ENOMEM;
    lock->claims = claims;

    /* A release cannot fail, so the room to count this reader is made here. */
    uint64_t *read_by =
        reallocarray(lock->read_by, lock->facts.read_count + lock->claim_count + 1, sizeof *read_by);
    if (!read_by)
        return -ENOMEM;
    lock->read_by = read_by;

    claims[lock->claim_count++] =
        (struct claim){.id = id, .terms = *terms, .since = now, .obstacle = OBSTACLE_UNDECIDED};
    if (terms->readers)
        lock->facts.readers = terms->readers;
    decide(lock);
    return 0;
}

void lock_look(struct lock *lock, uint64_t id, bool exists, uint64_t version)
{
    struct claim *claim = lock_find(lock, id);
    if (!claim || claim_is_held(claim) || version != lock->facts.version)
        return;
    claim->terms.exists = exists;
    claim->version = version;
    decide(lock);
}

void lock_pass(struct lock *lock, uint64_t id)
{
    struct claim *claim = lock_find(lock, id);
    if (!claim)
        return;
    claim->passes = true;
    decide(lock);
}

static void set_content(struct lock *lock, enum lock_content content, const struct program *author)
{
    lock->facts.content = content;
    lock->facts.author = *author;
    if (content == CONTENT_WHOLE) {
        lock->facts.version++;
        lock->facts.read_count = 0;
    }
    for (size_t i = 0; i < lock->claim_count; i++) {
        struct claim *claim = &lock->claims[i];
        if (claim_is_held(claim))
            continue;
        claim->news = true;
        if (content == CONTENT_WHOLE || content == CONTENT_REMOVED)
            claim->terms.exists = content == CONTENT_WHOLE;
    }
}

static void end_write(struct lock *lock, const struct claim *claim, enum outcome outcome)
{
    static const enum lock_content contents[OUTCOME_COUNT] = {
        [OUTCOME_WROTE] = CONTENT_WHOLE,
        [OUTCOME_EMPTIED] = CONTENT_EMPTIED,
        [OUTCOME_REMOVED] = CONTENT_REMOVED,
        [OUTCOME_DIED] = CONTENT_ABANDONED,
    };
    struct lock_facts *facts = &lock->facts;
    /* A file stays abandoned if one of its writing ranks died, even if another closes it properly. */
    if (contents[outcome] != CONTENT_UNKNOWN && facts->coming != CONTENT_ABANDONED)
        facts->coming = contents[outcome];
    if (facts->coming == CONTENT_UNKNOWN || find_holders(lock, claim->terms.program.job).own_writer)
        return;
    set_content(lock, facts->coming, &claim->terms.program);
    facts->coming = CONTENT_UNKNOWN;
}

static void end_read(struct lock *lock, const struct claim *claim, enum outcome outcome)
{
    uint64_t job = claim->terms.program.job;
    if (outcome == OUTCOME_READ && claim->terms.mode == CLAIM_READ && lock->facts.content == CONTENT_WHOLE &&
        claim->version == lock->facts.version && !is_author(lock, job) && !has_read(lock, job))
        lock->read_by[lock->facts.read_count++] = job;
}

void lock_release(struct lock *lock, uint64_t id, enum outcome outcome)
{
    struct claim *slot = lock_find(lock, id);
    if (!slot)
        return;
    struct claim claim = *slot;
    lock->claim_count--;
    memmove(slot, slot + 1, (size_t)(lock->claims + lock->claim_count - slot) * sizeof *slot);

    if (claim_is_held(&claim))
        (writes(&claim) ? end_write : end_read)(lock, &claim, outcome);
    decide(lock);
}

void lock_notice(struct lock *lock, enum notice notice, const struct program *program)
{
    struct lock_facts *facts = &lock->facts;
    if (notice == NOTICE_REPLACED || notice == NOTICE_REMOVED) {
        set_content(lock, notice == NOTICE_REPLACED ? CONTENT_WHOLE : CONTENT_REMOVED, program);
        if (notice == NOTICE_REPLACED && facts->state != STATE_WRITING && facts->state != STATE_READING) {
            step(lock, WRITER_OPENS);
            facts->flush = DISK_FALLS_BEHIND;
        }
    } else {
        facts->flush = notice == NOTICE_DIRTY      ? DISK_FALLS_BEHIND
                       : notice == NOTICE_FLUSHING ? FLUSH_STARTS
                                                   : FLUSH_ENDS;
        step(lock, facts->flush);
    }
    decide(lock);
}

bool lock_is_idle(const struct lock *lock)
{
    enum lock_content content = lock->facts.content;
    return lock->claim_count == 0 && !in_lockstep(lock) && content != CONTENT_ABANDONED &&
           content != CONTENT_EMPTIED;
}
