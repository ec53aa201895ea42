#include "store/pool.h"

#include "common/whole_io.h"
#include "store/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#define SPARSE_BELOW (CHUNK_BYTES / 4)

/* Maps room for the worst case. Only the part that is used costs memory. */
static void *reserve(size_t count, size_t size)
{
    void *memory = mmap(NULL, (count + 1) * size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

int pool_init(struct pool *pool, struct control *control, uint64_t run, int dram_fd)
{
    uint64_t total = control->first_chunk[TIER_COUNT];

    pool->control = control;
    pool->run = run;
    for (int i = 0; i < TIER_COUNT; i++) {
        struct pool_tier *tier = &pool->tiers[i];
        tier->fd = -1;
        tier->capacity = control->first_chunk[i + 1] - control->first_chunk[i];
        tier->free.chunks = reserve(tier->capacity, sizeof(uint64_t));
        tier->sparse.chunks = reserve(tier->capacity, sizeof(uint64_t));
        if (!tier->free.chunks || !tier->sparse.chunks)
            return -ENOMEM;
    }
    pool->tiers[TIER_DRAM].fd = dram_fd;
    pool->uses = reserve(total, sizeof *pool->uses);
    pool->empty.chunks = reserve(total, sizeof(uint64_t));
    pool->retired.chunks = reserve(pool->tiers[TIER_PFS].capacity, sizeof(uint64_t));
    if (!pool->uses || !pool->empty.chunks || !pool->retired.chunks)
        return -ENOMEM;

    uint64_t bytes = pool->tiers[TIER_DRAM].capacity * CHUNK_BYTES;
    if (ftruncate(dram_fd, (off_t)bytes) != 0)
        return -errno;
    pool->memory = memory_map(dram_fd, bytes);
    return pool->memory || bytes == 0 ? 0 : -errno;
}

static enum tier tier_of(const struct pool *pool, uint64_t chunk)
{
    return control_tier(pool->control, chunk * CHUNK_BYTES);
}

static uint32_t generation_of(const struct pool *pool, uint64_t chunk)
{
    return (uint32_t)(atomic_load(&pool->control->chunks[chunk].tenure) >> 32);
}

/* A record counts only while its chunk's header has the same generation. */
static int write_header(const struct pool *pool, uint64_t chunk, uint32_t generation)
{
    struct chunk_header header = chunk_header_make(pool->run, generation);
    enum tier tier = tier_of(pool, chunk);
    uint64_t at = control_position(pool->control, chunk * CHUNK_BYTES) + CHUNK_HEADER_AT;

    /* The header is written by a system call even in DRAM, because a kill cannot tear that. */
    return write_fully(pool->tiers[tier].fd, &header, sizeof header, at);
}

int pool_prepare(const struct pool *pool, struct range chunks, bool *huge)
{
    int error = memory_prepare(pool->tiers[TIER_DRAM].fd, pool->memory, chunks, huge);

    for (uint64_t chunk = chunks.start; !error && chunk < chunks.end; chunk++)
        error = write_header(pool, chunk, 1);
    return error;
}

void pool_add_prepared(struct pool *pool, uint32_t numa_node)
{
    uint64_t chunk = pool->tiers[TIER_DRAM].made++;

    pool->uses[chunk].numa_node = (uint8_t)numa_node;
    control_offer_chunk(pool->control, numa_node, chunk, 1);
}

uint64_t pool_available(const struct pool *pool, enum tier tier)
{
    const struct pool_tier *log = &pool->tiers[tier];

    if (tier == TIER_DRAM)
        return control_free_chunks(pool->control);
    return log->closed ? 0 : log->free.count + log->capacity - log->made;
}

static void count_held(struct pool *pool, enum tier tier, uint32_t owner, int64_t change)
{
    if (owner == OWNER_SERVER)
        return;
    if (tier == TIER_DRAM)
        atomic_fetch_add(&pool->control->rings[owner - 1].held, change);
    else
        pool->tiers[tier].held[owner - 1] += change;
}

int64_t pool_held(const struct pool *pool, enum tier tier, uint32_t ring)
{
    return tier == TIER_DRAM ? atomic_load(&pool->control->rings[ring].held) : pool->tiers[tier].held[ring];
}

bool pool_take(struct pool *pool, enum tier tier, uint32_t owner, uint64_t *chunk, uint32_t *generation)
{
    struct pool_tier *log = &pool->tiers[tier];

    if (tier == TIER_DRAM) {
        if (!control_take_chunk(pool->control, 0, owner, chunk, generation))
            return false;
    } else if (pool_available(pool, tier) == 0) {
        return false;
    } else if (log->free.count > 0) {
        *chunk = log->free.chunks[--log->free.count];
        *generation = generation_of(pool, *chunk);
    } else {
        *chunk = pool->control->first_chunk[tier] + log->made++;
        *generation = 1;
    }
    atomic_store(&pool->control->chunks[*chunk].tenure, tenure_make(*generation, owner));
    count_held(pool, tier, owner, 1);
    return true;
}

bool pool_is_owner(const struct pool *pool, uint64_t address, uint32_t ring)
{
    uint64_t chunk = address / CHUNK_BYTES;

    return chunk < pool->control->first_chunk[TIER_COUNT] &&
           (uint32_t)atomic_load(&pool->control->chunks[chunk].tenure) == ring + 1;
}

static void classify(struct pool *pool, uint64_t chunk)
{
    struct chunk_use *use = &pool->uses[chunk];

    /* One that is on the sparse stack is classified again when it comes off, or when it is empty. */
    if (use->phase == CHUNK_UNSEALED || use->phase == CHUNK_EMPTY ||
        (use->live > 0 && use->live >= use->sparse_below))
        return;
    struct chunk_stack *sparse = &pool->tiers[tier_of(pool, chunk)].sparse;
    if (use->live == 0) {
        for (size_t i = sparse->count; use->phase == CHUNK_SPARSE && i-- > 0;) {
            if (sparse->chunks[i] == chunk) {
                sparse->chunks[i] = sparse->chunks[--sparse->count];
                break;
            }
        }
        use->phase = use->pins > 0 ? CHUNK_SEALED : CHUNK_EMPTY;
        if (use->phase == CHUNK_EMPTY)
            pool->empty.chunks[pool->empty.count++] = chunk;
    } else if (use->phase == CHUNK_SEALED) {
        use->phase = CHUNK_SPARSE;
        sparse->chunks[sparse->count++] = chunk;
    }
}

/* A chunk that tiny records have filled has few bytes, but nothing is gained before some of them have died.
 */
static uint32_t first_sparse_limit(const struct chunk_use *use)
{
    const uint64_t filled = use->stored + (uint64_t)use->records * sizeof(struct record);

    return (uint32_t)(filled > CHUNK_BYTES / 2 ? min_u64(SPARSE_BELOW, use->stored - use->stored / 4)
                                               : SPARSE_BELOW);
}

void pool_seal(struct pool *pool, uint64_t chunk)
{
    _Atomic uint64_t *tenure = &pool->control->chunks[chunk].tenure;
    struct pool_tier *tier = &pool->tiers[tier_of(pool, chunk)];

    tier->sealed++;
    tier->sealed_at = atomic_load(&pool->control->clock);
    pool->uses[chunk].taker = (uint16_t)atomic_load(tenure);
    pool->uses[chunk].phase = CHUNK_SEALED;
    pool->uses[chunk].sparse_below = first_sparse_limit(&pool->uses[chunk]);
    atomic_store(tenure, tenure_make(generation_of(pool, chunk), OWNER_SERVER));
    classify(pool, chunk);
}

void pool_abandon(struct pool *pool, uint32_t ring)
{
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        uint64_t first = pool->control->first_chunk[tier];

        for (uint64_t chunk = first; chunk < first + pool->tiers[tier].made; chunk++) {
            if (pool_is_owner(pool, chunk * CHUNK_BYTES, ring))
                pool_seal(pool, chunk);
            if (pool->uses[chunk].taker == ring + 1)
                pool->uses[chunk].taker = OWNER_SERVER;
        }
        pool->tiers[tier].held[ring] = 0;
    }
    atomic_store(&pool->control->rings[ring].held, 0);
}

void pool_retain(struct pool *pool, uint64_t address, uint64_t length)
{
    struct chunk_use *use = &pool->uses[address / CHUNK_BYTES];

    use->live += (uint32_t)length;
    use->stored += (uint32_t)length;
    use->records++;
}

void pool_release(struct pool *pool, uint64_t address, uint64_t length)
{
    pool->uses[address / CHUNK_BYTES].live -= (uint32_t)length;
    classify(pool, address / CHUNK_BYTES);
}

void pool_pin(struct pool *pool, uint64_t address)
{
    pool->uses[address / CHUNK_BYTES].pins++;
}

void pool_unpin(struct pool *pool, uint64_t address)
{
    struct chunk_use *use = &pool->uses[address / CHUNK_BYTES];

    if (--use->pins == 0 && use->live == 0)
        classify(pool, address / CHUNK_BYTES);
}

static void free_chunk(struct pool *pool, uint64_t chunk)
{
    struct control *control = pool->control;
    struct chunk_use *use = &pool->uses[chunk];
    enum tier tier = tier_of(pool, chunk);
    uint32_t generation = generation_of(pool, chunk) + 1;

    count_held(pool, tier, use->taker, -1);
    pool->tiers[tier].sealed--;
    *use = (struct chunk_use){.numa_node = use->numa_node};
    atomic_store(&control->chunks[chunk].freed_at, atomic_fetch_add(&control->reuses, 1) + 1);
    if (tier != TIER_DRAM) {
        struct chunk_stack *stack = tier == TIER_PFS ? &pool->retired : &pool->tiers[tier].free;
        atomic_store(&control->chunks[chunk].tenure, tenure_make(generation, OWNER_SERVER));
        stack->chunks[stack->count++] = chunk;
    } else if (write_header(pool, chunk, generation) == 0) {
        /* Otherwise the old header stays, and so must the data that its records describe. */
        control_offer_chunk(control, use->numa_node, chunk, generation);
    }
}

void pool_reclaim(struct pool *pool)
{
    for (size_t i = 0; i < pool->empty.count; i++)
        free_chunk(pool, pool->empty.chunks[i]);
    if (pool->empty.count > 0 && pool->on_freed)
        pool->on_freed(pool->arg);
    pool->empty.count = 0;
}

bool pool_next_retired(struct pool *pool, uint64_t *chunk)
{
    if (pool->retired.count == 0)
        return false;
    *chunk = pool->retired.chunks[--pool->retired.count];
    return true;
}

void pool_punch(const struct pool *pool, uint64_t chunk)
{
    if (write_header(pool, chunk, generation_of(pool, chunk)) == 0)
        fallocate(pool->tiers[TIER_PFS].fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)control_position(pool->control, chunk * CHUNK_BYTES),
                  (off_t)(CHUNK_BYTES - 64 * KIB));
}

void pool_reinstate(struct pool *pool, uint64_t chunk)
{
    struct chunk_stack *free = &pool->tiers[TIER_PFS].free;

    free->chunks[free->count++] = chunk;
}

bool pool_next_sparse(struct pool *pool, enum tier tier, uint64_t *chunk)
{
    struct chunk_stack *sparse = &pool->tiers[tier].sparse;

    if (sparse->count == 0)
        return false;
    *chunk = sparse->chunks[--sparse->count];
    pool->uses[*chunk].phase = CHUNK_SEALED;
    return true;
}

void pool_note_dense(struct pool *pool, uint64_t chunk)
{
    pool->uses[chunk].sparse_below = pool->uses[chunk].live / 2;
}
