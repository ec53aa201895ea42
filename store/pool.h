/* A server's chunks in all tiers: who has each, how much of it is live, and which are free. It decides
 * nothing; server/space/ does. One thread owns it, and its calls touch no log but the one in DRAM.
 * `pool_prepare` and `pool_punch` are the exceptions: they block, and any thread may call them. */
#pragma once

#include "store/control.h"

enum chunk_phase { CHUNK_UNSEALED, CHUNK_SEALED, CHUNK_SPARSE, CHUNK_EMPTY };

struct chunk_use {
    uint32_t live;
    uint32_t stored;       /* The bytes that have been live, */
    uint32_t records;      /* and in how many pieces they came. */
    uint32_t sparse_below; /* Once it is sealed: with fewer live bytes it is worth a look by compaction. */
    uint32_t pins;
    uint16_t taker; /* The number of the ring that it counts against, plus 1. */
    uint8_t phase;
    uint8_t numa_node;
};

struct chunk_stack {
    uint64_t *chunks;
    size_t count;
};

struct pool_tier {
    int fd;             /* -1 until its log is made. */
    uint64_t capacity;  /* In chunks. */
    uint64_t made;      /* Chunks that have been prepared or used. */
    uint64_t sealed;    /* Chunks that are sealed, and not yet free. */
    uint64_t sealed_at; /* The clock's tick when the last was sealed. */
    bool closed;        /* It failed, and takes no more writes. */
    /* It is used only outside DRAM. Free DRAM chunks are in the control segment. */
    struct chunk_stack free;
    struct chunk_stack sparse; /* Sealed, and worth a look by compaction when they were added. */
    int64_t held[MAX_WRITERS];
};

struct pool {
    struct control *control;
    uint64_t run;
    char *memory;
    struct pool_tier tiers[TIER_COUNT];
    struct chunk_use *uses;
    struct chunk_stack empty;   /* Waiting for `pool_reclaim`. */
    struct chunk_stack retired; /* Freed in the last log, and waiting for `pool_punch`. */

    /* If set, it is called after chunks have been freed. */
    void (*on_freed)(void *arg);
    void *arg;
};

int pool_init(struct pool *pool, struct control *control, uint64_t run, int dram_fd);

/* Makes DRAM chunks ready. Any thread may call it. */
int pool_prepare(const struct pool *pool, struct range chunks, bool *huge);

/* Offers the next prepared chunk to writers. */
void pool_add_prepared(struct pool *pool, uint32_t numa_node);

/* Chunks that can be taken now. */
uint64_t pool_available(const struct pool *pool, enum tier tier);

/* `owner` is a ring's number plus 1, or OWNER_SERVER. False if the tier has no chunk. Outside DRAM the chunk
 * keeps its old header and records, which are all dead, until an appender writes to it. */
bool pool_take(struct pool *pool, enum tier tier, uint32_t owner, uint64_t *chunk, uint32_t *generation);

int64_t pool_held(const struct pool *pool, enum tier tier, uint32_t ring);

/* Whether the address lies in a chunk that this ring's process is writing. */
bool pool_is_owner(const struct pool *pool, uint64_t address, uint32_t ring);

/* Its owner writes no more to it, and all its records have been counted. */
void pool_seal(struct pool *pool, uint64_t chunk);

/* Seals what a process that is gone still had. */
void pool_abandon(struct pool *pool, uint32_t ring);

/* Bytes have become, or ceased to be, part of a file. */
void pool_retain(struct pool *pool, uint64_t address, uint64_t length);
void pool_release(struct pool *pool, uint64_t address, uint64_t length);

/* A pinned chunk is not freed. Only one that has live bytes or is not sealed can be pinned. */
void pool_pin(struct pool *pool, uint64_t address);
void pool_unpin(struct pool *pool, uint64_t address);

/* Frees the chunks that have become empty. Readers must have been told first that their bytes are gone. */
void pool_reclaim(struct pool *pool);

/* The user's quota pays for the last log, so its chunks are retired first. `pool_punch` gives the space of
 * one back, and any thread may call it. `pool_reinstate` then lets the chunk be taken again. */
bool pool_next_retired(struct pool *pool, uint64_t *chunk);
void pool_punch(const struct pool *pool, uint64_t chunk);
void pool_reinstate(struct pool *pool, uint64_t chunk);

/* The tier's next chunk that is worth compacting. */
bool pool_next_sparse(struct pool *pool, enum tier tier, uint64_t *chunk);

/* Notes that the chunk's copy would be too large. It is not offered again until half of what is live has
 * died. */
void pool_note_dense(struct pool *pool, uint64_t chunk);
