/* The control segment: memory that a server shares with the processes of its node, so that they write and
 * read without it. It dies with the server; nothing in it is needed for recovery. Any process may be killed
 * at any instruction, so the one lock in it, a slot's `appender`, is freed by the server. See
 * docs/architecture.md. */
#pragma once

#include "common/settings.h"
#include "store/delegation.h"
#include "store/record.h"

#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>

#define MAX_WRITERS 1024 /* Processes with open files, for each server. */
#define MAX_SLOTS 65536  /* Files open at once, for each server. */
#define MAX_NUMA_NODES                                                                                       \
    16 /* NUMA nodes that get chunks of their own. They are counted in the order of a mask. */
#define RING_RECORDS 32768
#define LEASE_ENTRIES 65536

#define OWN_LINE _Alignas(64)

enum read_kind { READ_LOCAL, READ_SHARED, READ_REMOTE, READ_PFS, READ_KINDS };

struct counters {
    _Atomic uint64_t read[READ_KINDS];
    _Atomic uint64_t written[TIER_COUNT];
    _Atomic uint64_t blocked_ns;
    _Atomic uint64_t slowest_ns; /* The duration of the slowest call. */
    _Atomic uint64_t delegated_opens;
};

/* A process's copy of its latest records, in stamp order. One with stamp 0 hands the chunk at its address
 * back to the server. The positions only rise, also when another process takes the ring over. */
struct ring {
    OWN_LINE _Atomic uint64_t head; /* Written by the process. */
    OWN_LINE _Atomic uint64_t tail; /* Written by the server. */
    _Atomic int64_t held;           /* DRAM chunks that the process took and that are not free yet. */
    OWN_LINE struct counters counters;
    _Atomic uint64_t delegated; /* The id of the one file that the process holds a delegation of, or 0. */
    OWN_LINE struct record records[RING_RECORDS];
};

enum slot_flag {
    SLOT_SOLO = 1,     /* No other server uses the file: every range is leased here. */
    SLOT_WRITABLE = 2, /* The disk may be behind. */
    SLOT_STALE = 4,    /* This node's view of the disk's copy has to be renewed before it is used. */
    SLOT_DEMOTED = 8,  /* Reads and writes go to the disk's copy, once that has been flushed. */
};

/* A file that a process of this node has open. */
struct file_slot {
    OWN_LINE _Atomic uint64_t version; /* Rises after each write on this node. */
    _Atomic uint64_t size;             /* The file is at least this long. */
    _Atomic int64_t written_ns;        /* The time of the last write, until the server takes it. */
    _Atomic uint32_t appender;         /* While a process appends to a solo file: its ring's number plus 1. */
    OWN_LINE _Atomic uint64_t invalidations; /* Rises when lookups go out of date in any other way. */
    _Atomic uint64_t epoch;                  /* Rises before anyone may change the file. */
    _Atomic uint64_t disk_limit;             /* The disk's bytes from here on have been truncated. */
    _Atomic uint64_t disk_size;              /* While it is marked, the disk is known to have this many. */
    _Atomic uint32_t flags;
};

#define OWNER_SERVER 0
#define OWNER_NOBODY UINT32_MAX

struct chunk_state {
    /* The high half is the generation, and the low half the owner: a ring's number plus 1, or OWNER_*. */
    _Atomic uint64_t tenure;
    _Atomic uint64_t freed_at; /* The value of `reuses` when it was last freed. */
};

/* Free DRAM chunks of one NUMA node. The server adds at the tail; anyone takes at the head. */
struct free_queue {
    OWN_LINE _Atomic uint64_t head;
    OWN_LINE _Atomic uint64_t tail;
};

struct control {
    uint64_t bytes;
    uint64_t first_chunk[TIER_COUNT + 1]; /* The first chunk of each tier, and the end of the last tier. */
    uint32_t numa_nodes;
    uint64_t numa_mask;   /* It has a bit for each NUMA node, by the kernel's number. */
    pthread_mutex_t life; /* Robust, and held by the server: the kernel marks it when the server dies. */
    _Atomic bool closed;  /* The server takes no more writes. */
    _Atomic bool small_pages;
    _Atomic uint32_t ring_count; /* No ring from here on has been used. */
    _Atomic int64_t chunk_quota; /* A process that holds this many DRAM chunks must ask for more. */

    OWN_LINE _Atomic uint64_t clock;
    /* The server has drained the rings up to this tick. A writer whose tick is not above it takes a new
     * one. */
    _Atomic uint64_t fence;
    OWN_LINE _Atomic uint64_t reuses;

    struct free_queue queues[MAX_NUMA_NODES];
    _Atomic uint64_t leases[LEASE_ENTRIES];
    struct file_slot slots[MAX_SLOTS];
    struct delegation_table delegations;
    struct ring rings[MAX_WRITERS];
    struct chunk_state chunks[]; /* The entries of the free queues follow this array. */
};

/* Makes and maps a segment, whose life is that of the calling thread. Returns its descriptor or -errno. */
int control_create(const uint64_t chunks[TIER_COUNT], uint64_t numa_mask, struct control **control);
int control_map(int fd, struct control **control);
void control_unmap(struct control *control);

static inline bool control_has_server(struct control *control)
{
    const int word = __atomic_load_n(&control->life.__data.__lock, __ATOMIC_SEQ_CST);

    return (word & FUTEX_OWNER_DIED) == 0;
}

static inline bool control_is_live(struct control *control)
{
    return control_has_server(control) && !atomic_load(&control->closed);
}

static inline enum tier control_tier(const struct control *control, uint64_t address)
{
    enum tier tier = TIER_DRAM;

    while (tier < TIER_PFS && address / CHUNK_BYTES >= control->first_chunk[tier + 1])
        tier++;
    return tier;
}

/* Where an address lies in its tier's log. */
static inline uint64_t control_position(const struct control *control, uint64_t address)
{
    return address - control->first_chunk[control_tier(control, address)] * CHUNK_BYTES;
}

static inline void atomic_raise(_Atomic uint64_t *value, uint64_t least)
{
    uint64_t now = atomic_load(value);

    while (now < least && !atomic_compare_exchange_weak(value, &now, least))
        continue;
}

/* For a counter that one thread at a time writes. */
static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline uint64_t tenure_make(uint32_t generation, uint32_t owner)
{
    return (uint64_t)generation << 32 | owner;
}

/* Adds a free chunk to the queue of a NUMA node. Only the server calls this. */
void control_offer_chunk(struct control *control, uint32_t numa_node, uint64_t chunk, uint32_t generation);

/* Takes a free DRAM chunk, from `numa_node` if it has one. */
bool control_take_chunk(struct control *control, uint32_t numa_node, uint32_t owner, uint64_t *chunk,
                        uint32_t *generation);

uint64_t control_free_chunks(struct control *control);

/* The table of write leases may forget one, which costs its writers a commit. Only the server changes it. */
void control_set_lease(struct control *control, uint32_t slot, uint64_t range_index, bool held);
bool control_has_lease(struct control *control, uint32_t slot, uint64_t range_index);
