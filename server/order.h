/* What a file's home tells its members to do, and what each reports back. Orders travel in rounds. */
#pragma once

#include "flush/striping/layout.h"
#include "server/server.h"

struct member;

enum order_kind {
    /* To any members. */
    ORDER_SHARE,    /* A solo file gets a second server. */
    ORDER_ATTACH,   /* An open. `origin` has the descriptor under `number`. Lists: members, shards. Path. */
    ORDER_PROBE,    /* Only report. */
    ORDER_TRUNCATE, /* To `size`, through `stamp`. */
    ORDER_RENAME,   /* Path. */
    ORDER_FENCE,    /* Publish all through `stamp`. */
    ORDER_WRITE, /* Your share of flush `number`, up to `size`, of what is newer than `stamp`. List: writers.
                  */
    ORDER_STEER, /* Cancel or hurry flush `number`. */
    ORDER_NEXT,  /* Where are your first bytes from `size` on that are newer than `stamp`? */
    ORDER_CLEAN, /* The disk has all through `stamp`. */
    ORDER_RELEASE, /* All members have noted that. */
    ORDER_DROP,
    /* To the lead. */
    ORDER_SHRINK,  /* To `size`. */
    ORDER_PREPARE, /* For a flush of `size` bytes by `number` servers. */
    ORDER_FINISH,  /* As WRITE, for the last piece of a file of `layout.size`; then sync. */
    ORDER_ABORT,
    ORDER_YIELD, /* Another program may change the file from now on. */
    ORDER_UNMARK,
    ORDER_DISCARD, /* Leave the real file as if it had not been written to. */
    ORDER_KINDS
};

enum order_flag {
    ORDER_MARKED = 1 << 0,    /* ATTACH, RELEASE: the file has its mark, or is about to. */
    ORDER_WRITING = 1 << 1,   /* ATTACH: the open is for writing. */
    ORDER_SETS_MARK = 1 << 2, /* ATTACH: the origin becomes the lead. */
    ORDER_SOLO = 1 << 3,      /* ATTACH: it has one member. WRITE: it has one writer. */
    ORDER_CLOSED = 1 << 4,    /* PROBE: its last writer has closed it. */
    ORDER_NO_WRITERS =
        1 << 5, /* PROBE, CLEAN: the home knows of none. Take no more, or say when they are gone. */
    ORDER_NO_READERS = 1 << 6,
    ORDER_FORGETS = 1 << 7,  /* TRUNCATE: only the cached copy goes. RELEASE: evict what is clean. */
    ORDER_URGENT = 1 << 8,   /* WRITE, STEER: somebody waits. */
    ORDER_REMOVES = 1 << 9,  /* DISCARD: delete it. */
    ORDER_SHELVES = 1 << 10, /* RELEASE: the disk has `size` bytes, and the time `number`. */
};

/* Followed by the lists of servers, and then the path. */
struct order {
    uint64_t file;
    uint64_t epoch;
    uint32_t kind;
    uint32_t flags;
    uint64_t size;
    uint64_t stamp;
    uint64_t number;
    struct file_key key;
    struct flush_plan layout;
    struct stripe_hints stripes;
    uint32_t list_count;
    uint32_t shard_count;
    uint16_t origin;
    uint8_t mode;
};

struct order_tail {
    const uint16_t *list;
    const uint16_t *shards;
    const char *path;
};

struct order_tail order_tail(const struct order *order);

enum report_flag {
    REPORT_HOLDS = 1 << 0, /* A descriptor. */
    REPORT_LEADS = 1 << 1,
    REPORT_OPEN = 1 << 2,
    REPORT_WRITING = 1 << 3,
    REPORT_DELETED = 1 << 4,   /* These are from PREPARE. */
    REPORT_CHANGED = 1 << 5,   /* By something else: the flush goes to a file beside it. */
    REPORT_RECREATED = 1 << 6, /* Its folder had vanished: the flush goes to a new file at its path. */
    REPORT_NO_FOLDER = 1 << 7,
};

struct report {
    int32_t status;
    uint32_t flags;
    uint64_t clock;
    uint64_t size;
    uint64_t bytes;
    uint64_t dirty;
    uint64_t offset; /* FENCE: the centre of its dirty bytes. NEXT: the answer. */
    struct range damage;
    struct disk_state disk;
    struct flush_plan layout;
};

typedef int order_handler(struct member *member, const struct order *order, struct report *report);

int orders_init(struct server *server);

/* Gives an order to servers, and waits. Returns their reports, in the order of `to`, for the caller to free.
 * `tail` may be NULL. */
struct report *order_give(struct server *server, const uint16_t *to, size_t count, const struct order *order,
                          const struct order_tail *tail);

/* All reports as one: the first error, every flag, the highest clock and size, the lowest offset, and the
 * sums of the bytes. Frees them. */
struct report reports_merge(struct report *reports, size_t count);
