/* The lock of one file: who has it, who waits and why. No I/O and no clock.
 *
 * It has many readers or one writer, counted in programs: no program waits for itself. Waiters are served in
 * the order they came, except that one whose wait is for content (a file, a version, readers) holds nobody
 * up. Every call that changes a lock also grants what can be granted. */
#pragma once

#include "workflow/states.h"
#include "workflow/terms.h"

#include <stddef.h>

enum obstacle {
    OBSTACLE_NONE, /* The claim is held. */
    OBSTACLE_WRITER,
    OBSTACLE_READER,
    OBSTACLE_QUEUE,  /* An earlier claim goes first. */
    OBSTACLE_ABSENT, /* The file has yet to be written. */
    OBSTACLE_SEEN,   /* Lockstep: the program has read this version. */
    OBSTACLE_UNREAD, /* Lockstep: too few programs have read this version. */
    OBSTACLE_ABANDONED,
    OBSTACLE_UNDECIDED,
    OBSTACLE_COUNT
};

struct claim {
    uint64_t id;
    struct claim_terms terms;
    double since;
    /* The lock's version when the claim was granted; before that, when `terms.exists` was last reported. */
    uint64_t version;
    enum obstacle obstacle;
    uint8_t passes; /* It need not keep to the queue. */
    uint8_t news;   /* Its obstacle or the version has changed. The lock's owner clears this. */
};

enum lock_content {
    CONTENT_UNKNOWN, /* No program has written it. */
    CONTENT_WHOLE,
    CONTENT_EMPTIED,
    CONTENT_REMOVED,
    CONTENT_ABANDONED, /* Its writer died before the close. */
};

/* The part of a lock that has no pointers. */
struct lock_facts {
    enum workflow_state state;
    enum workflow_event flush; /* The last flush event that the cache reported. */
    enum lock_content content;
    enum lock_content coming; /* What the writer's last close will make of `content`. */
    uint64_t version;
    uint32_t readers;      /* As in `struct claim_terms`. */
    uint32_t read_count;   /* Programs that have read this version, its author apart. */
    struct program author; /* The program that produced `content`. */
};

struct lock {
    char *key;
    char *path;
    struct lock_facts facts;
    uint64_t *read_by;
    struct claim *claims; /* In the order they came. */
    size_t claim_count;
};

int lock_init(struct lock *lock, const char *key, const char *path);
void lock_clear(struct lock *lock);

/* NULL if there is none. The pointer lasts until the lock changes. */
struct claim *lock_find(const struct lock *lock, uint64_t id);

int lock_claim(struct lock *lock, uint64_t id, const struct claim_terms *terms, double now);

/* The calls below do nothing for an id that the lock does not have. */

/* A waiter looked at the path again, after it had heard of `version`. */
void lock_look(struct lock *lock, uint64_t id, bool exists, uint64_t version);

/* Lets a waiter go ahead of earlier ones. */
void lock_pass(struct lock *lock, uint64_t id);

/* Ends a hold or a wait. */
void lock_release(struct lock *lock, uint64_t id, enum outcome outcome);

void lock_notice(struct lock *lock, enum notice notice, const struct program *program);

/* Whether forgetting the lock would change no later decision that matters. */
bool lock_is_idle(const struct lock *lock);

static inline bool claim_is_held(const struct claim *claim)
{
    return claim->obstacle == OBSTACLE_NONE;
}

/* Whether the two cannot be held at once. */
bool claims_conflict(const struct claim *a, const struct claim *b);
