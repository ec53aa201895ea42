/* The server's and the writers' sides of the free-chunk queues as threads over one mapping: between
 * processes, ThreadSanitizer would see nothing. A chunk that had two owners at once would lose a count or be
 * a race. */
#include "store/control.h"

#include <sched.h>
#include <stdio.h>

enum { WRITERS = 4, CHUNKS = 6, NUMA_NODES = 2, TAKES = 20000 };

static struct control *control;
static _Atomic uint32_t writers_started, writers_done;
static uint32_t uses[CHUNKS]; /* Plain on purpose. */

static void *take_chunks(void *unused)
{
    uint32_t owner = ++writers_started, generation;
    uint64_t chunk;

    for (int taken = 0; taken < TAKES; taken++) {
        while (!control_take_chunk(control, owner % NUMA_NODES, owner, &chunk, &generation))
            sched_yield();
        uses[chunk]++;
        atomic_store(&control->chunks[chunk].tenure, tenure_make(generation, OWNER_SERVER));
    }
    writers_done++;
    return unused;
}

static void offer_returned_chunks(void)
{
    for (uint32_t chunk = 0; chunk < CHUNKS; chunk++) {
        uint64_t tenure = atomic_load(&control->chunks[chunk].tenure);
        if ((uint32_t)tenure == OWNER_SERVER)
            control_offer_chunk(control, chunk % NUMA_NODES, chunk, (uint32_t)(tenure >> 32) + 1);
    }
}

int main(void)
{
    pthread_t writers[WRITERS];
    uint32_t total = 0;

    if (control_create((uint64_t[TIER_COUNT]){CHUNKS}, NUMA_NODES, &control) < 0)
        return 1;
    for (int i = 0; i < WRITERS; i++) {
        if (pthread_create(&writers[i], NULL, take_chunks, NULL) != 0)
            return 1;
    }
    while (writers_done < WRITERS) {
        offer_returned_chunks();
        sched_yield();
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(writers[i], NULL);
    for (int chunk = 0; chunk < CHUNKS; chunk++)
        total += uses[chunk];
    printf("%u of %d chunks were taken\n", total, WRITERS * TAKES);
    return total != WRITERS * TAKES;
}
