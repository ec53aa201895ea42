/* Files that are open without the server's knowing: see store/shelf.h. */
#include "client/state.h"
#include "common/mark.h"

#include <errno.h>
#include <string.h>

void shelved_give_back(struct client_file *file)
{
    struct client *client = file->client;

    atomic_store(&client->ring->borrowed, 0);
    if (!shelf_loan_holds(&file->loan))
        link_post(&client->link, CALL(give_back, file->loan.file.id));
    file->shelved = false;
}

bool shelved_open(struct client_file *file)
{
    struct client *client = file->client;
    struct file_key key;
    struct disk_state disk;
    struct mark mark;

    if (file->fd < 0 || !client->settings.local_reads || !control_is_live(client->control) ||
        file_describe(file->fd, &key, &disk) != 0 ||
        !shelf_find(&client->control->shelf, &key, &disk, &file->loan) ||
        !atomic_compare_exchange_strong(&client->ring->borrowed, &(uint64_t){0}, file->loan.file.id))
        return false;
    file->shelved = true;
    /* Another instance may have begun to write the file, and not have changed the disk yet. */
    if (shelf_loan_holds(&file->loan) && mark_read(file->fd, &mark) == -ENODATA)
        atomic_fetch_add(&client->ring->counters.shelved_opens, 1);
    else
        shelved_give_back(file);
    return file->shelved;
}

bool shelved_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done)
{
    const struct shelved_file *shelved = &file->loan.file;
    const char *bytes = client_chunk_memory(file->client, shelved->address);
    uint64_t total = 0;

    /* First too, or wrong bytes could stay in the buffer beyond where the file now ends. */
    if (!shelf_loan_holds(&file->loan))
        return false;
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        for (uint64_t i = 0; i < piece->count; i++) {
            uint64_t offset = piece->offset + i * piece->stride;
            if (offset + piece->length > shelved->size)
                return false;
            memcpy(piece->memory + (int64_t)i * piece->memory_stride, bytes + offset, piece->length);
            total += piece->length;
        }
    }
    if (!shelf_loan_holds(&file->loan))
        return false;
    counter_add(&file->client->ring->counters.read[READ_LOCAL], total);
    *done = total;
    return true;
}
