/* A client's access to its server's storage: the control segment, the DRAM log and the logs of other tiers.
 */
#include "client/remote.h"
#include "client/state.h"

#include "common/log.h"
#include "store/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static int map_shared(struct client *client, const int fds[MAX_DESCRIPTORS], uint32_t ring_number)
{
    struct control *control;
    int error = fds[0] < 0 || fds[1] < 0 ? -EMFILE : control_map(fds[0], &control);

    if (error)
        return error;
    uint64_t chunks = control->first_chunk[TIER_DRAM + 1];
    _Atomic uint8_t *populated = calloc(chunks + 1, 1);
    char *memory = populated ? memory_map(fds[1], chunks * CHUNK_BYTES) : NULL;
    if (!populated || (!memory && chunks > 0)) {
        free((void *)populated);
        control_unmap(control);
        return -ENOMEM;
    }
    client->control = control;
    client->memory = memory;
    client->populated = populated;
    client->ring_number = ring_number;
    client->ring = &control->rings[ring_number];
    return 0;
}

int client_attach(struct client *client)
{
    int fds[MAX_DESCRIPTORS] = {-1, -1};
    uint64_t ring_number;
    int error = 0;

    if (link_is_remote(&client->link))
        return remote_attach(client);
    pthread_mutex_lock(&client->attach_lock);
    if (!client->control) {
        error = link_call(&client->link, CALL(map, 0),
                          &(struct answer){.fields = &ring_number, .size = sizeof ring_number, .fds = fds});
        if (error == 0) {
            error = map_shared(client, fds, (uint32_t)ring_number);
            if (error)
                explain(error, "cannot map the cache: %s. Check `ulimit -v` and `ulimit -n`",
                        error_text(error));
        }
    }
    pthread_mutex_unlock(&client->attach_lock);
    for (int i = 0; i < MAX_DESCRIPTORS; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    return error;
}

int client_log(struct client *client, enum tier tier)
{
    int fds[MAX_DESCRIPTORS] = {-1, -1};
    int known = atomic_load(&client->logs[tier]);

    if (known >= 0)
        return known;
    int error = link_call(&client->link, CALL(log, tier), &(struct answer){.fds = fds});
    if (error || fds[0] < 0)
        return error ? error : -EMFILE;
    const int fd = client->link.keeper->hide(fds[0]);
    if (atomic_compare_exchange_strong(&client->logs[tier], &known, fd))
        return fd;
    client->link.keeper->close(fd);
    return known;
}

void client_populate(struct client *client, uint64_t chunk)
{
    if (atomic_load_explicit(&client->populated[chunk], memory_order_relaxed))
        return;
    atomic_store_explicit(&client->populated[chunk], 1, memory_order_relaxed);
    memory_populate(client->memory + chunk * CHUNK_BYTES);
}

void client_unmap(struct client *client)
{
    if (client->memory)
        munmap(client->memory, client->control->first_chunk[TIER_DRAM + 1] * CHUNK_BYTES);
    if (client->inbox)
        munmap((void *)client->inbox, INBOX_BYTES);
    control_unmap(client->control);
}
