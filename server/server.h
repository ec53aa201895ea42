/* A server's state, and what its parts do for each other. One thread owns all of it.
 * docs/architecture.md has the map of this folder. */
#pragma once

#include "client/client.h"
#include "common/fatal.h"
#include "common/json_text.h"
#include "server/request.h"
#include "store/appender.h"
#include "store/catalog.h"
#include "store/pool.h"

/* A file's id has its home's rank above this many bits. */
#define FILE_NUMBER_BITS 48

static inline int file_home(uint64_t file)
{
    return (int)(file >> FILE_NUMBER_BITS);
}

/* A connected process. It ends when its last connection does. */
struct session {
    struct server *server;
    uint64_t id;
    struct hello_message identity;
    int pid;
    int ring; /* -1 until it maps the cache. */
    unsigned connections;
    unsigned requests;
    struct waiters idle;
    struct handle *handles;
    unsigned write_handles;
    char *inbox; /* NULL until it asks for one. */
    int inbox_fd;
    double sealed_at; /* When it last filled a chunk. */
    UT_hash_handle hh;
};

struct peers {
    struct packet *unsent;
    struct packet *sending;
    struct packet *receiving;
    struct bulk *bulks;
    double active_at;
    int alarm;
    uv_poll_t watch;
};

struct space {
    char *logs[TIER_COUNT]; /* Paths. */
    char *index;            /* Of the LevelDB. */
    uint64_t goal;          /* DRAM chunks to have prepared. */
    bool preparing;
    double refused_at; /* When the machine last had no more memory. */
    struct waiters prepared;
    struct appender compactor;
    struct member *clean[TIER_COUNT]; /* With bytes there that the disk has too; longest unused first. */
    unsigned writers;                 /* Sessions that have a file open for writing. */
    bool watching;
    double written_at;
    double spilled_at;
};

struct flushes {
    struct home_file *marked;
    struct home_file *queue;
    struct home_file *timed; /* Due later. */
    unsigned running;
    bool queue_is_watched;
    bool timed_are_watched;
    unsigned shares; /* Being written here, and how many of them are large. */
    unsigned large_shares;
    struct waiters share_ended;
    double busy_since;
    double paid_until; /* For the rate cap. */
    double discarded_at;
    char *mishap; /* A file went somewhere else than its path. */
    bool mishap_was_told;
    unsigned short_of_space; /* Files whose last flush failed for lack of it. */
};

struct totals {
    uint64_t read[READ_KINDS]; /* These three are of sessions that have ended. */
    uint64_t written[TIER_COUNT];
    uint64_t blocked_ns;
    uint64_t applications;
    uint64_t opens;
    uint64_t messages;
    uint64_t flushed_bytes;
    double flush_seconds;
};

struct lifetime {
    bool stay;
    int servers_in_use; /* At server 0. */
    struct turn stopping;
    bool frozen;
    bool over;
    bool keep_logs;
    bool discarded;
    bool failed;
    uv_signal_t signals[3];
};

struct server {
    uv_loop_t *loop;
    struct settings settings;
    uint64_t run;
    int rank;
    int count;
    int local_index; /* Among the servers of this node. */
    int local_count;
    int node_first; /* The rank of the node's first server. */
    char host[HOST_NAME_MAX + 1];
    char folder[PATH_MAX];
    uint64_t last_number; /* Of all that are numbered here: sessions, handles, files, opens and calls. */

    int lock;     /* On this server's place in the instance's folder. */
    int manifest; /* At server 0. */
    int listener;
    int spare_fd;
    double asked_at; /* By an application. */
    uv_poll_t listening;
    struct peers peers;
    struct call *calls;

    struct control *control;
    int control_fd;
    struct pool pool;
    struct space space;
    struct catalog catalog;
    uint64_t catalog_limit; /* It is rewritten at this length. */

    struct session *sessions;
    struct session *ring_owners[MAX_WRITERS];
    unsigned applications;
    struct handle *handles;
    struct opening *openings;
    unsigned closings;
    struct waiters passage_ended; /* An open's or a close's. */

    struct metadata *metadata;
    struct broadcasts *rounds;
    struct relayed *relayed;
    struct member *members;
    struct member *holding; /* Those with a descriptor, oldest first. */
    size_t descriptors;
    size_t descriptor_limit;
    uint32_t *free_slots;
    uint32_t free_slot_count;
    uint32_t slots_made;

    struct home_file *homes; /* By id, oldest first. */
    struct home_file *homes_by_key;
    struct flushes flushes;

    struct scheduler *scheduler; /* At each node's first server. */
    unsigned flushing_servers;
    struct coupling *coupling;
    struct previous *previous;

    struct totals totals;
    struct lifetime lifetime;
};

/* connections.c */

int connections_listen(struct server *server);
void connection_finish_request(struct request *request, struct packet *reply);
/* False if the connection has closed, or has a session. */
bool connection_adopt(struct connection *connection, struct session *session);
int connection_pid(const struct connection *connection);

/* peers.c */

int peers_init(struct server *server);
void peers_send(struct server *server, int to, struct packet *packet);
/* Bytes outside any packet, straight from and to the caller's memory. `tag` is above 0. Both wait. */
void peers_send_bulk(struct server *server, int to, int tag, const void *bytes, size_t length);
void peers_receive_bulk(struct server *server, int from, int tag, void *into, size_t room);
/* Moves packets. Returns whether to come back at once; if not, the loop will be woken in time. */
bool peers_poll(struct server *server);
bool peers_have_sent_all(const struct server *server);

/* sessions.c */

void session_lose_connection(struct session *session);
/* With the counts of the sessions that still run. */
struct totals sessions_totals(const struct server *server);

/* settle.c */

/* Fences this node's writers at the present clock, and indexes every write below it. */
void settle(struct server *server);

/* tiers.c */

/* Collective. Sizes the tiers, and makes the control segment, the catalog and the logs. */
int tiers_create(struct server *server);
int tiers_make_last_log(struct server *server);
/* Takes a tier out of use, and says so once. */
void tier_give_up(struct server *server, enum tier tier, int error);
void tiers_remove(struct server *server);
/* What the pool leaves free in a run folder of this size. */
uint64_t run_dir_reserve(uint64_t total);

/* space.c and compact.c */

void space_start(struct server *server);
void space_count_writer(struct server *server, int change);
/* Copies what is live out of mostly dead chunks. Returns whether that freed any. */
bool compact(struct server *server);

/* placement.c */

enum placement_event { PROCESS_ARRIVES, SERVER_ARRIVES, PROCESS_LEAVES, FLUSH_BEGINS, FLUSH_IS_OVER };

void placement_start(struct server *server);
void placement_tell(struct server *server, enum placement_event event, const struct session *session);

/* previous.c */

/* The file is about to lose its last name. Keeps its bytes if newer files are not on disk yet. Waits. */
void previous_keep(struct server *server, int fd, const struct file_key *key);
bool previous_is_kept(const struct server *server, const struct file_key *key);

/* coupling.c: the workflow service's host. */

void coupling_start(struct server *server);
void coupling_forget(struct server *server, struct session *session);
json_t *coupling_locks(const struct server *server);
void coupling_end(struct server *server);

/* listing.c */

/* Its body is a `list_entry` for each file of the instance. Waits. */
struct packet *listing_make(struct server *server);
void listing_count_dirty(const struct server *server, uint64_t *bytes, uint64_t *files);

/* startup.c */

/* Collective. Returns when all servers are ready for clients, or with the same verdict on all. */
bool server_start(struct server *server);
/* Both remove what the servers made, but not the logs if they are to be kept. Server 0 has done the first
 * before any does the second. */
void server_end_run(struct server *server);
void server_clean_up(struct server *server);

/* lifetime.c */

void lifetime_start(struct server *server);
/* Explains that, and returns -EIO. */
int refuse_when_stopping(void);
