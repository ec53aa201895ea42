/* A member is one server's part of a file: its extents, its descriptor and its processes' handles. It is made
 * and dropped on the orders of the file's home. */
#pragma once

#include "flush/block.h"
#include "metadata/metadata.h"
#include "server/order.h"

struct member {
    struct server *server;
    uint64_t id;
    struct file_key key;
    char *path;
    struct metadata_file *extents;
    bool solo;
    uint64_t epoch;
    uint64_t invalidations;
    uint64_t size; /* The file is at least this long. */
    uint64_t bytes[TIER_COUNT];
    uint64_t dirty;     /* The bytes with a stamp above `flushed`. */
    uint64_t newest;    /* Stamp. */
    uint64_t flushed;   /* The disk has all through this stamp. */
    uint64_t evictable; /* And all members know it through this one. */

    struct file_slot *slot; /* While it has handles. */
    uint64_t *leases;
    size_t lease_count;
    unsigned handles;
    unsigned write_handles;
    unsigned busy; /* Tasks that wait and will come back to it. */
    struct waiters idle;
    bool takes_readers;
    bool takes_writers;
    bool owes_notice; /* The home waits for its handles to close. */
    bool asked_for_flush;

    bool shelved;
    bool marked;
    enum flush_mode mode;
    int fd;                   /* From its first writer's open until the mark comes off; else -1. */
    struct journal *journal;  /* While the catalog has it. */
    struct lead *lead;        /* If this server set the mark. */
    uint64_t cancelled_flush; /* Flushes are numbered by the home. */
    uint64_t urgent_flush;

    struct member *prev, *next; /* In `holding`. */
    struct {
        struct member *prev, *next;
    } clean[TIER_COUNT];
    UT_hash_handle hh;
};

/* One process's open file. */
struct handle {
    uint64_t id;
    struct session *session;
    struct member *member;
    uint64_t open; /* 0 unless this process leads it. */
    struct open_terms terms;
    struct handle *prev, *next;
    UT_hash_handle hh;
};

/* An open that is on its way through the home. The order that comes back finds the descriptor here. */
struct opening {
    uint64_t token;
    int fd;
    struct opening *prev, *next;
};

/* member.c */

int members_init(struct server *server);
struct member *member_find(const struct server *server, uint64_t id);
struct member *member_make(struct server *server, const struct order *order);
/* Waits until no task uses it. */
void member_drop(struct member *member);
uint64_t member_bytes(const struct member *member);

int member_take_slot(struct member *member);
void member_release_slot(struct member *member);
/* Copies the flags and the epoch to the slot. */
void member_show(struct member *member);
/* Tells readers that their lookups are out of date. */
void member_invalidate(struct member *member);

/* Keeps a copy of the descriptor, unless it has one. */
int member_hold(struct member *member, int fd);
/* May wait. */
void member_let_go(struct member *member);

/* Both wait. The extents are the caller's to free, and their addresses are not to be used. */
int member_commit(struct member *member, uint64_t *conflict);
int member_lookup(struct member *member, struct range *window, size_t limit, struct extent **extents,
                  size_t *count);
void member_enter(struct member *member);
void member_leave(struct member *member);

/* handles.c */

int handle_add(struct session *session, struct member *member, const struct open_terms *terms, uint64_t open,
               struct handle **handle);
/* Waits. */
int handle_close(struct handle *handle, bool died);
/* Closes all that the session has open, as never closed. Waits. */
void handles_abandon(struct session *session);
struct handle *handle_find(const struct request *request, uint64_t id);
/* 0, or why the request has no file. */
int request_check_file(const struct request *request);

/* shelving.c */
/* Puts it on the shelf, if it is fit for that, as the copy of a file of this size and time. */
void member_shelve(struct member *member, uint64_t size, int64_t mtime_ns);
void member_unshelve(struct member *member);

/* evict.c */

/* Makes it the last to be evicted, if it has clean bytes. */
void evict_enlist(struct member *member);
void evict_delist(struct member *member);
/* `evict_oldest` returns whether it found a file. */
void evict(struct member *member);
bool evict_oldest(struct server *server, enum tier tier, bool even_open);

/* journal.c: the catalog's entries. Those about a member are skipped unless it has been opened there. */

int journal_start(struct server *server);
int journal_note_log(struct server *server, enum tier tier, const char *path);
int journal_open(struct member *member, const uint16_t *servers, size_t count);
int journal_note(struct member *member, struct catalog_entry entry);
int journal_rename(struct member *member, const char *path);
void journal_drop(struct member *member);

/* lead.c: what the server that set the mark does to the real file. */

int lead_mark(struct member *member, const struct disk_state *disk);
/* The file that the lead's flush writes to. */
int lead_target(const struct member *member);
void lead_free(struct member *member);
order_handler order_shrink, order_prepare, order_finish, order_abort, order_yield, order_unmark,
    order_discard;

/* share.c */

order_handler order_write;
/* Writes the dirty bytes of `range` to the lead's target, without a sync. Waits. */
int share_write_range(struct member *member, const struct order *order, struct range range,
                      struct report *report);

/* gather.c */

/* Fills a block with the bytes of `range` that are newer than `stamp`, whoever holds them. The block may end
 * before the range does. Waits. */
int gather_block(struct member *member, uint64_t stamp, struct range range, struct flush_block *block,
                 struct range *damage);

/* relay.c */

/* Answers a sound fetch that is for another server. Waits. */
int relay_fetch(struct request *request, const struct fetch_message *message);

/* inbox.c */
/* As `relay_fetch`, for one that names a tray. */
int inbox_fetch(struct request *request, const struct fetch_message *message);
void inbox_free(struct session *session);

/* fetch.c */

/* Makes the reply: the bytes `before`, a lookup_reply and the extents. Waits, unless the file is solo. */
int reply_with_lookup(struct request *request, struct member *member, const struct lookup_message *asked,
                      const void *before, size_t before_length);

/* Explains that the member's bytes in this range fail their checksum, or cannot be read. */
int member_damage(const struct member *member, struct range range, int error);
