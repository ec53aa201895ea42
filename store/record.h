/* The stored form of a log. Every tier's log is a file of chunks. A chunk's data grows up from its first
 * byte; its last 64 bytes are its header, and its records grow down from there. Every index can be rebuilt
 * from the records of all chunks. See docs/formats.md. */
#pragma once

#include "common/error.h"
#include "common/range.h"

#include <stddef.h>

#define LOG_FORMAT 1
#define CHUNK_BYTES (2 * MIB)

/* Only a chunk below this address is lent to another server. */
#define LENDABLE_BITS 48

/* Outside DRAM, a record covers at most this much, so that a small read verifies little. */
#define SUMMED_BYTES (64 * KIB)

/* `count` runs of `length` bytes, `stride` apart in the file and back to back in the log. All lie in one
 * chunk and in one lease range. */
struct record {
    uint64_t file;
    uint64_t offset;
    uint64_t address; /* Virtual: the capacities of all faster tiers, plus the place in this one. */
    uint64_t stride;
    uint32_t length;
    uint32_t count;
    uint32_t data_sum;   /* The data's checksum, outside DRAM and in a lent chunk; else 0. */
    uint32_t generation; /* The record counts only while its chunk's header has the same. */
    uint64_t stamp;
    uint64_t check; /* The checksum of all the fields above. */
};

struct chunk_header {
    char magic[8];
    uint32_t format;
    uint32_t generation; /* Rises each time the chunk is freed. */
    uint64_t run;
    uint64_t unused[4];
    uint64_t check;
};

_Static_assert(sizeof(struct record) == 64 && sizeof(struct chunk_header) == 64, "stored formats");

#define CHUNK_HEADER_AT (CHUNK_BYTES - sizeof(struct chunk_header))

/* Where in its chunk the record with this number lies. A chunk's records are in address order. */
static inline uint64_t record_position(uint32_t number)
{
    return CHUNK_HEADER_AT - ((uint64_t)number + 1) * sizeof(struct record);
}

/* The room for the data of one more record. A gap of one record stays, so that data never passes for a
 * record. A run that must be cut is cut at a cache line. */
static inline uint64_t chunk_room(uint64_t used, uint32_t records)
{
    const uint64_t limit = record_position(records + 1);

    return limit > used ? round_down(limit - used, 64) : 0;
}

static inline uint64_t record_bytes(const struct record *record)
{
    return (uint64_t)record->length * record->count;
}

/* Where the last run ends in the file. */
static inline uint64_t record_end(const struct record *record)
{
    return record->offset + (record->count - 1) * record->stride + record->length;
}

uint64_t checksum(const void *bytes, size_t length);
/* `checksum` calls this where the processor has AVX2. */
uint64_t checksum_avx2(const void *bytes, size_t length);

void record_sign(struct record *record);

/* Whether the numbers make sense: no overflow, one chunk, one lease range. */
bool record_is_sound(const struct record *record);

/* Whether it is sound and its check is right. The generation is for the caller to compare. */
bool record_is_valid(const struct record *record);

/* Puts a record into mapped memory, so that a kill leaves a record that was there before with its old stamp
 * or its new one, never with half of each. */
void record_store(void *place, const struct record *record);

struct chunk_header chunk_header_make(uint64_t run, uint32_t generation);

/* 0, -ENODATA for a chunk that was never used, -ERR_LATER_FORMAT for a later format, or -ERR_DAMAGED. */
int chunk_header_check(const struct chunk_header *header, uint64_t run);
