/* What all who have a file open share: its size, its sync points, the shared pointer and the lock. */
#include "client/state.h"

#include "common/direct_calls.h"
#include "common/log.h"

#include <string.h>

static int call_home(struct client_file *file, struct call call, struct answer *answer)
{
    return link_call(&file->client->link, call, answer);
}

/* The disk is shrunk as soon as the file is, so the size is the larger of the disk's and the cache's. */
int client_size(struct client_file *file, uint64_t *size)
{
    struct stat status;
    int error = 0;

    if (!control_is_live(file->client->control))
        return link_lost();
    if ((atomic_load(&file->slot->flags) & (SLOT_SOLO | SLOT_WRITABLE)) == SLOT_WRITABLE)
        error = call_home(file, CALL(size, file->ticket->home.file), ANSWER(*size));
    else
        *size = atomic_load(&file->slot->size);
    if (error)
        return error;
    error = direct_fstat(file->fd, &status);
    if (error)
        return explain(error, "cannot get the size of %s: %s", file->path, strerror(-error));
    *size = max_u64(*size, (uint64_t)status.st_size);
    return 0;
}

int client_resize(struct client_file *file, uint64_t size, bool grow_only)
{
    if (!(file->ticket->flags & OPEN_WRITE))
        return explain(-EACCES, "cannot resize %s: it is not open for writing", file->path);
    int error = pieces_check(file, &(struct piece){.offset = size, .count = 1}, 1, true);
    return error ? error : call_home(file, CALL(resize, file->ticket->home.file, size, grow_only), NULL);
}

int client_commit(struct client_file *file, uint64_t *conflict)
{
    return link_call(&file->client->link, CALL(commit, file->handle), ANSWER(*conflict));
}

int client_publish(struct client_file *file, uint64_t *clock)
{
    struct control *control = file->client->control;
    uint64_t conflict;
    int error = control_is_live(control) ? 0 : link_lost();

    if (error == 0 && atomic_exchange(&file->unpublished, false)) {
        error = client_commit(file, &conflict);
        if (error)
            atomic_store(&file->unpublished, true);
    }
    *clock = atomic_load(&control->clock);
    return error;
}

int client_sync(struct client_file *file, uint64_t clock)
{
    atomic_raise(&file->client->control->clock, clock);
    if (!file->leads || !(file->ticket->flags & OPEN_WRITE))
        return 0;
    struct call call = CALL(sync, file->ticket->home.file, file->ticket->flush == FLUSH_SYNC);
    return file->ticket->flush == FLUSH_SYNC ? call_home(file, call, NULL)
                                             : link_post(&file->client->link, call);
}

int client_pointer_add(struct client_file *file, int64_t amount, int64_t *before)
{
    const struct home_open_reply *home = &file->ticket->home;

    return call_home(file, CALL(pointer, home->file, home->open, amount, false), ANSWER(*before));
}

int client_pointer_set(struct client_file *file, int64_t value)
{
    const struct home_open_reply *home = &file->ticket->home;

    return call_home(file, CALL(pointer, home->file, home->open, value, true), NULL);
}

int client_lock(struct client_file *file)
{
    const struct home_open_reply *home = &file->ticket->home;

    return call_home(file, CALL(lock, home->file, home->open, file->client->link.server.session), NULL);
}

int client_unlock(struct client_file *file)
{
    const struct home_open_reply *home = &file->ticket->home;
    uint64_t clock;
    int error = client_publish(file, &clock);
    int unlocked =
        call_home(file, CALL(unlock, home->file, home->open, file->client->link.server.session), NULL);

    return unlocked ? unlocked : error;
}
