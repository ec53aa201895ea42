#include "store/record.h"

#include "common/stamp.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#define XXH_INLINE_ALL /* Inlining leaves no library to link into the application. */
#include <xxhash.h>

static const char MAGIC[8] = {'U', 'V', 'S', 'C', 'H', 'U', 'N', 'K'};

uint64_t checksum(const void *bytes, size_t length)
{
#ifdef __x86_64__
    if (length >= KIB && __builtin_cpu_supports("avx2"))
        return checksum_avx2(bytes, length);
#endif
    return XXH3_64bits(bytes, length);
}

void record_sign(struct record *record)
{
    record->check = XXH3_64bits(record, offsetof(struct record, check));
}

bool record_is_sound(const struct record *record)
{
    if (record->length == 0 || record->count == 0 || record->offset >= OFFSET_LIMIT)
        return false;
    if (record->count > 1 && (record->stride < record->length || record->stride > LEASE_BYTES))
        return false;
    return record_bytes(record) <= record_position(0) &&
           record->address % CHUNK_BYTES <= record_position(0) - record_bytes(record) &&
           record_end(record) <= OFFSET_LIMIT &&
           (record_end(record) - 1) / LEASE_BYTES == record->offset / LEASE_BYTES;
}

bool record_is_valid(const struct record *record)
{
    return record->check == checksum(record, offsetof(struct record, check)) && record_is_sound(record);
}

void record_store(void *place, const struct record *record)
{
    typedef uint64_t word_pair __attribute__((vector_size(16), may_alias));
    const size_t front = offsetof(struct record, stamp);

    memcpy(place, record, front);
    atomic_signal_fence(memory_order_seq_cst);
    *(volatile word_pair *)((char *)place + front) = (word_pair){record->stamp, record->check};
}

struct chunk_header chunk_header_make(uint64_t run, uint32_t generation)
{
    struct chunk_header header = {.format = LOG_FORMAT, .generation = generation, .run = run};

    memcpy(header.magic, MAGIC, sizeof MAGIC);
    header.check = checksum(&header, offsetof(struct chunk_header, check));
    return header;
}

int chunk_header_check(const struct chunk_header *header, uint64_t run)
{
    static const struct chunk_header blank;

    if (memcmp(header, &blank, sizeof blank) == 0)
        return -ENODATA;
    if (memcmp(header->magic, MAGIC, sizeof MAGIC) != 0 ||
        header->check != checksum(header, offsetof(struct chunk_header, check)))
        return -ERR_DAMAGED;
    if (header->format > LOG_FORMAT)
        return -ERR_LATER_FORMAT;
    return header->run == run ? 0 : -ERR_DAMAGED;
}
