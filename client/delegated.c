/* Files that are open without the server's knowing: see store/delegation.h. */
#include "client/state.h"
#include "common/mark.h"

#include <errno.h>
#include <string.h>

void delegated_return(struct client_file *file)
{
    struct client *client = file->client;

    atomic_store(&client->ring->delegated, 0);
    if (!delegation_holds(&file->delegation))
        link_post(&client->link, CALL(delegation_return, file->delegation.file.id));
    file->delegated = false;
}

/* Another instance may have begun to write a flushed file, and not have changed the disk yet. */
static bool has_expected_mark(const struct client_file *file)
{
    const struct delegated_file *offered = &file->delegation.file;
    struct mark mark;
    const int error = mark_read(file->fd, &mark);

    return offered->mtime_ns == IS_BEHIND
               ? !error && mark.run == client_run(file->client) && mark.file == offered->id
               : error == -ENODATA;
}

bool delegated_open(struct client_file *file)
{
    struct client *client = file->client;
    struct file_key key;
    struct disk_state disk;

    if (file->fd < 0 || !client->settings.local_reads || !control_is_live(client->control) ||
        file_describe(file->fd, &key, &disk) != 0 ||
        !delegation_find(&client->control->delegations, &key, &disk, &file->delegation) ||
        !atomic_compare_exchange_strong(&client->ring->delegated, &(uint64_t){0}, file->delegation.file.id))
        return false;
    file->delegated = true;
    if (delegation_holds(&file->delegation) && has_expected_mark(file))
        atomic_fetch_add(&client->ring->counters.delegated_opens, 1);
    else
        delegated_return(file);
    return file->delegated;
}

bool delegated_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done)
{
    const struct delegated_file *delegated = &file->delegation.file;
    const char *bytes = client_chunk_memory(file->client, delegated->address);
    uint64_t total = 0;

    /* The delegation is checked before the copy as well as after it, or wrong bytes could stay in the buffer
     * beyond where the file now ends. */
    if (!delegation_holds(&file->delegation))
        return false;
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        for (uint64_t i = 0; i < piece->count; i++) {
            uint64_t offset = piece->offset + i * piece->stride;
            if (offset + piece->length > delegated->size)
                return false;
            memcpy(piece->memory + (int64_t)i * piece->memory_stride, bytes + offset, piece->length);
            total += piece->length;
        }
    }
    if (!delegation_holds(&file->delegation))
        return false;
    counter_add(&file->client->ring->counters.read[READ_LOCAL], total);
    *done = total;
    return true;
}
