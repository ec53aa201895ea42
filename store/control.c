#include "store/control.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static int map_segment(int fd, uint64_t bytes, struct control **control)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);

    if (memory == MAP_FAILED)
        return -errno;
    madvise(memory, bytes, MADV_DONTDUMP);
    *control = memory;
    return 0;
}

int control_create(const uint64_t chunks[TIER_COUNT], uint64_t numa_mask, struct control **control)
{
    const uint32_t numa_nodes = (uint32_t)min_u64((uint64_t)__builtin_popcountll(numa_mask), MAX_NUMA_NODES);
    uint64_t first[TIER_COUNT + 1] = {0};
    pthread_mutexattr_t robust;

    for (int tier = 0; tier < TIER_COUNT; tier++)
        first[tier + 1] = first[tier] + chunks[tier];
    uint64_t bytes = sizeof(struct control) + first[TIER_COUNT] * sizeof(struct chunk_state) +
                     numa_nodes * chunks[TIER_DRAM] * 2 * sizeof(uint64_t);

    /* The segment is not a file in /dev/shm, because if that were full, touching a fresh page would raise
     * SIGBUS. */
    int fd = memfd_create("univistor-control", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    int error = ftruncate(fd, (off_t)bytes) != 0 ? -errno : map_segment(fd, bytes, control);
    if (error) {
        close(fd);
        return error;
    }
    (*control)->bytes = bytes;
    (*control)->numa_nodes = numa_nodes;
    (*control)->numa_mask = numa_mask;
    (*control)->clock = 1;
    (*control)->chunk_quota = INT64_MAX;
    for (int tier = 0; tier <= TIER_COUNT; tier++)
        (*control)->first_chunk[tier] = first[tier];
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&(*control)->life, &robust);
    pthread_mutexattr_destroy(&robust);
    pthread_mutex_lock(&(*control)->life);
    return fd;
}

int control_map(int fd, struct control **control)
{
    off_t bytes = lseek(fd, 0, SEEK_END);

    return bytes < 0 ? -errno : map_segment(fd, (uint64_t)bytes, control);
}

void control_unmap(struct control *control)
{
    if (control)
        munmap(control, control->bytes);
}

/* A queue has twice the entries that it can need, so one that is still wanted is never overwritten. */
static _Atomic uint64_t *queue_entry(struct control *control, uint32_t numa_node, uint64_t position)
{
    uint64_t entries = 2 * control->first_chunk[TIER_DRAM + 1];
    _Atomic uint64_t *all = (_Atomic uint64_t *)&control->chunks[control->first_chunk[TIER_COUNT]];

    return &all[numa_node * entries + position % entries];
}

void control_offer_chunk(struct control *control, uint32_t numa_node, uint64_t chunk, uint32_t generation)
{
    uint64_t tail = atomic_load(&control->queues[numa_node].tail);

    atomic_store(&control->chunks[chunk].tenure, tenure_make(generation, OWNER_NOBODY));
    atomic_store(queue_entry(control, numa_node, tail), tenure_make(generation, (uint32_t)chunk));
    atomic_store(&control->queues[numa_node].tail, tail + 1);
}

bool control_take_chunk(struct control *control, uint32_t numa_node, uint32_t owner, uint64_t *chunk,
                        uint32_t *generation)
{
    for (uint32_t i = 0; i < control->numa_nodes; i++) {
        uint32_t number = (numa_node + i) % control->numa_nodes;
        struct free_queue *queue = &control->queues[number];

        for (uint64_t head; (head = atomic_load(&queue->head)) < atomic_load(&queue->tail);) {
            uint64_t entry = atomic_load(queue_entry(control, number, head));
            *chunk = (uint32_t)entry;
            *generation = (uint32_t)(entry >> 32);
            /* The chunk gets its owner before it leaves the queue, so that the server finds it if this
             * process dies in between. */
            uint64_t unowned = tenure_make(*generation, OWNER_NOBODY);
            bool won = atomic_compare_exchange_strong(&control->chunks[*chunk].tenure, &unowned,
                                                      tenure_make(*generation, owner));
            atomic_compare_exchange_strong(&queue->head, &head, head + 1);
            if (won)
                return true;
        }
    }
    return false;
}

uint64_t control_free_chunks(struct control *control)
{
    uint64_t count = 0;

    for (uint32_t i = 0; i < control->numa_nodes; i++)
        count += atomic_load(&control->queues[i].tail) - atomic_load(&control->queues[i].head);
    return count;
}

#define RANGE_BITS 40

static uint64_t lease_key(uint32_t slot, uint64_t range_index)
{
    return ((uint64_t)slot + 1) << RANGE_BITS | range_index;
}

static _Atomic uint64_t *lease_entry(struct control *control, uint32_t slot, uint64_t range_index)
{
    return &control->leases[((uint64_t)slot * 40503 + range_index) % LEASE_ENTRIES];
}

void control_set_lease(struct control *control, uint32_t slot, uint64_t range_index, bool held)
{
    if (held || control_has_lease(control, slot, range_index))
        atomic_store(lease_entry(control, slot, range_index), held ? lease_key(slot, range_index) : 0);
}

bool control_has_lease(struct control *control, uint32_t slot, uint64_t range_index)
{
    return atomic_load(lease_entry(control, slot, range_index)) == lease_key(slot, range_index);
}
