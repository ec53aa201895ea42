/* The state of a client and of its open files. Private to client/. */
#pragma once

#include "client/client.h"
#include "client/extent_cache.h"
#include "client/link.h"
#include "store/appender.h"
#include "store/control.h"

#include <limits.h>

#define HEAD_BYTES 4096
#define SHARED_LOGS 16

/* See `client_take_lock`. */
struct lock_watch {
    _Atomic uint64_t turns;
    atomic_bool is_stuck;
};

struct client {
    struct settings settings;
    struct link link;
    _Atomic unsigned users;
    bool is_enlisted;
    _Atomic bool is_known_to_bridge; /* It is set only for a remote client. */
    /* A bridge uses it to act for a remote process. So what it would tell the user is kept in `words`, for
     * that process. */
    bool is_proxy;
    char *_Atomic words;

    /* Set once, by `client_attach`. */
    pthread_mutex_t attach_lock;
    struct control *control;
    struct ring *ring;
    uint32_t ring_number;
    char *memory;
    _Atomic int logs[TIER_COUNT]; /* Fetched when first needed. */
    char last_folder[PATH_MAX];   /* The folder of the last open. `attach_lock` covers it. */
    bool last_folder_is_lustre;
    _Atomic bool has_told_of_one_copy;
    _Atomic bool has_written; /* It has led an open for writing. */

    pthread_mutex_t write_lock;
    struct appender appenders[TIER_COUNT]; /* By the first tier that a file asks for. */
    uint64_t poked_at;                     /* The ring's head when the server was last asked to drain it. */
    _Atomic uint8_t *populated;            /* For each DRAM chunk: whether its pages are mapped here. */

    struct lock_watch read_watch, write_watch;
    pthread_mutex_t read_lock;             /* Also covers each file's extent cache. */
    struct log_reader readers[FILE_KINDS]; /* Each library grows only its own. */
    uint64_t direct_reads;
    const char *inbox; /* NULL until the first large remote read, and if it cannot be used. */
    bool asked_for_inbox;
    const char *sweep_end; /* The end of the memory that recent reads filled nearly back to back. */
    uint64_t swept;        /* The length of that memory. */
    struct {
        int server;
        int fd;
    } shared_logs[SHARED_LOGS]; /* Other servers' logs in the burst buffer; a server of -1 is none. */
};

/* What the leader, rank 0 of an open, passes to the ranks that join it. */
struct ticket {
    struct home_open_reply home;
    uint32_t flags;
    uint8_t flush;
    uint8_t consistency;
    uint8_t tier;
    uint8_t wants_copy;
    uint32_t head_length;
    char head[]; /* The file's first bytes, right for as long as its slot has `home.epoch`. */
};

_Static_assert(sizeof(struct ticket) + HEAD_BYTES <= TICKET_MAX, "a ticket fits");

/* Other servers' bytes that were fetched before they were asked for. They are valid until the extent cache
 * makes its next lookup. */
struct read_ahead {
    struct range range;
    uint64_t lookup;
    uint64_t next; /* Where the last small remote read ended. */
    char *bytes;
};

struct client_file {
    struct client *client;
    struct open_draft *draft; /* If it is set, client/draft.h serves the file. */
    struct ticket *ticket;
    char *path;
    int fd;
    enum file_kind kind;
    _Atomic bool is_settled; /* It is demoted, and its flush is known to have ended. */
    _Atomic int writing_fd;  /* The descriptor for writing to the demoted file; -1 until that is needed. */
    bool leads;
    bool is_new; /* This open is known to have made it, so it has no mark to look for. */
    bool laminate;
    uint64_t handle;
    uint32_t slot_number;
    struct file_slot *slot;
    /* For a remote file, the flags of the bridge's slot as of its last reply. */
    _Atomic uint32_t remote_flags;
    _Atomic bool unpublished;      /* Written since the last commit. */
    _Atomic uint64_t known_to_fit; /* The file system takes a file of this size. */
    _Atomic bool is_unrenewed;     /* The node may remember the disk's copy from before the open. */
    _Atomic bool delegated;        /* While set, the file has no handle, no slot and no extent cache. */
    struct delegation delegation;

    struct extent_cache extent_cache;
    struct read_ahead ahead;
};

static inline bool is_remote(const struct client_file *file)
{
    return link_is_remote(&file->client->link);
}

static inline uint32_t slot_flags(const struct client_file *file)
{
    return file->slot ? atomic_load(&file->slot->flags) : file->remote_flags;
}

/* Whether all processes of the instance are on this node, and have one server. */
static inline bool client_is_alone(const struct client *client)
{
    return client->link.server.servers == 1 && !link_is_remote(&client->link);
}

/* Maps the control segment and the DRAM log, if that is not done yet. */
int client_attach(struct client *client);

/* A descriptor of this server's log in a tier outside DRAM, or -errno. */
int client_log(struct client *client, enum tier tier);

void client_populate(struct client *client, uint64_t chunk);

/* To be called before touching a DRAM chunk. */
static inline char *client_chunk_memory(struct client *client, uint64_t address)
{
    if (atomic_load_explicit(&client->control->small_pages, memory_order_relaxed))
        client_populate(client, address / CHUNK_BYTES);
    return client->memory + address;
}

/* Opens the real file `fd` as `like` is open, for a process whose servers have stopped. It counts as demoted.
 */
int client_open_settled(const struct client_file *like, int fd, struct client_file **file);

/* If the file was opened under a delegation, opens it at the server too. Takes the read lock. */
int client_announce(struct client_file *file);

/* The first two return false if no delegation covers the file. `delegated_read` needs the read lock. */
bool delegated_open(struct client_file *file);
bool delegated_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done);
void delegated_return(struct client_file *file);

/* Copies bytes that were read to the program's memory. If it returns true, `stream_fence` has to follow. */
bool client_copy_out(struct client *client, char *into, const char *from, uint64_t length);

/* Makes the call of a close or a sync. Tells the user, once, if that has waited for the disk for want of a
 * copy. */
int client_call_and_tell(struct client *client, struct call call);
/* Only tells the user, in the words of such a reply. Takes over `words`, which may be NULL or empty. */
void client_tell(struct client *client, char *words);

/* Makes this node's writes to the file visible everywhere. Gives the conflict stamp. */
int client_commit(struct client_file *file, uint64_t *conflict);

/* Comes before each look at the real file's size or bytes. */
int client_renew_view(struct client_file *file);

/* As `read_fully` from the real file, but without the bytes that a truncation has yet to cut off it. It has
 * to follow the lookup that found a hole. Fails if the disk has less than the cache knows it to have. */
int64_t client_read_disk(struct client_file *file, char *into, uint64_t length, uint64_t offset);

/* Takes the client's lock for reads or for writes. For a captured file it gives up, with -ERR_DEMOTED, on a
 * holder that a signal handler seems to be keeping. */
int client_take_lock(const struct client_file *file, pthread_mutex_t *lock);

/* The size of a file of which the cache has `cached` bytes. */
int client_true_size(struct client_file *file, uint64_t cached, uint64_t *size);

/* Takes the write permissions off a file that is being laminated. */
int client_make_read_only(int fd);

/* -EFBIG, explained, if a piece reaches past the largest offset. */
int pieces_check(struct client_file *file, const struct piece *pieces, size_t count, bool writing);
