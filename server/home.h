/* A file's home knows who has it open and whether the disk is behind, and orders all that changes that:
 * opens, resizes, flushes and its end. It holds none of the bytes. */
#pragma once

#include "server/order.h"
#include "workflow/terms.h"

/* One open, by all the ranks of a communicator. */
struct home_open {
    uint64_t id;
    struct open_terms terms;
    int64_t pointer;
    uint64_t lock_holder; /* A session, or 0. */
    struct home_open *prev, *next;
};

struct home_flush {
    uint64_t begun;
    uint64_t ended;
    uint64_t attempts;
    uint64_t through; /* The stamp that the disk has reached. */
    bool running;
    bool covers_all; /* Nothing has changed since the running one began. */
    bool wanted;     /* Another one. It is in the queue, unless one runs or it is held back. */
    bool queued;
    bool urgent;
    unsigned held_back;
    unsigned waiters;
    double queued_at;
    double due_at; /* 0 unless it is among the timed. */
    double backoff;
    int error; /* Of the last one. */
    char *why;
    struct home_file *prev, *next;
    struct home_file *timed_prev, *timed_next;
};

struct home_file {
    struct server *server;
    uint64_t id;
    struct file_key key;
    char *path;
    uint16_t *members; /* The first `shard_count` share its ranges. */
    size_t member_count;
    size_t shard_count;

    struct turn turn; /* Held while it gives orders, but for the long ones of a flush. */
    unsigned users;
    struct waiters changed;
    bool gone;

    struct home_open *opens;
    unsigned writers;
    unsigned stagers;
    bool
        lingering; /* A member has writers that the home does not know of, and will say when they are gone. */
    double closed_at;
    uint64_t epoch;
    uint64_t size;
    bool size_is_final; /* Until the next writer. */

    bool marked;
    struct home_file *marked_prev, *marked_next;
    uint16_t lead;
    struct disk_state disk; /* That the cached bytes are good for, while it is not marked. */
    enum flush_mode mode;
    struct stripe_hints wanted_stripes;
    struct stripe_hints stripes;
    bool has_data;
    bool resized;  /* Since the last flush. */
    bool all_ours; /* It was empty when we began to write it. */
    bool scratch;
    bool laminated;
    bool unlinked;
    bool coupled;
    bool was_read;
    struct home_flush flush;

    UT_hash_handle hh;
    UT_hash_handle by_key;
};

/* What a member tells the home. */
enum home_note { NOTE_IDLE, NOTE_EVICTED, NOTE_NEEDS_SPACE, NOTE_NEEDS_DESCRIPTOR, NOTE_MOVED };

/* home.c. All but `home_use` and `home_leave` may wait. */

/* Each returns the file with its turn taken, or NULL. */
struct home_file *home_make(struct server *server, const struct file_key *key);
struct home_file *home_enter(struct server *server, uint64_t id);
struct home_file *home_enter_by_key(struct server *server, const struct file_key *key);
void home_leave(struct home_file *file);

/* Keeps the struct, if not the file, until `home_unuse`. */
void home_use(struct home_file *file);
void home_unuse(struct home_file *file);

/* The rest need the turn. These fill in the order's file and epoch. */
struct report *home_order_each(struct home_file *file, const uint16_t *to, size_t count, struct order order,
                               const struct order_tail *tail);
struct report home_order(struct home_file *file, struct order order);
struct report home_order_lead(struct home_file *file, struct order order);

/* A stamp above that of every write so far. */
uint64_t home_fresh_stamp(struct home_file *file);
/* Only the second tells the members. */
void home_set_path(struct home_file *file, const char *path);
int home_rename(struct home_file *file, const char *path);
void home_set_marked(struct home_file *file, bool marked);
/* Drops the cached copy, which must be clean or saved. */
void home_forget(struct home_file *file);
/* Tells the members that the disk has the whole file. Returns the bytes that they still hold. */
uint64_t home_release_clean(struct home_file *file);
/* Takes the mark off. */
int home_unmark(struct home_file *file);
/* Starts what is due after a change: the flush, or the file's end. */
void home_review(struct home_file *file);
void home_drop(struct home_file *file);

/* home_shared.c */

uint64_t home_size(struct home_file *file);
int home_resize(struct home_file *file, uint64_t size, bool grow_only);

/* home_flush.c */

/* One flush, from the fence to the mark. Gives up the turn while the bytes are written. */
int home_flush(struct home_file *file);

/* flush_queue.c */

bool flush_is_automatic(const struct home_file *file);

enum haste {
    IN_BACKGROUND, /* It yields to writers. */
    IN_ORDER,      /* At full speed, in its place in the queue. */
    AT_ONCE,
};

/* Has all that was written so far flushed. Returns the ticket for `flush_await`, which waits, and must be
 * called without the turn. */
uint64_t flush_request(struct home_file *file, enum haste haste);
int flush_await(struct home_file *file, uint64_t ticket);
/* Both in one, for a caller with the turn, which it gives up meanwhile. */
int flush_and_wait(struct home_file *file);
void flush_later(struct home_file *file, double seconds);
/* Returns when none runs: it is cancelled unless somebody waits for it. Gives up the turn meanwhile. */
void flush_interrupt(struct home_file *file);
void flush_withdraw(struct home_file *file);

/* acts.c */

int laminate_on_disk(int fd, const char *path);

/* coupling.c */

void coupling_notice(const struct home_file *file, enum notice notice);
