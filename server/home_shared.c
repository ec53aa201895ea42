/* What all who have a file open share: its size, its sync points, the shared pointer and atomic mode's lock.
 */
#include "server/home.h"

#include "common/stamp.h"

#define SYNCED_SECONDS 60 /* Synced data of a file that stays open waits this long for the disk. */

static int no_such_open(void)
{
    return explain(-EBADF, "the file is no longer open: the rank that opened it has ended");
}

/* Without what the disk has. */
uint64_t home_size(struct home_file *file)
{
    if (!file->size_is_final)
        file->size = home_order(file, (struct order){.kind = ORDER_PROBE}).size;
    return file->size;
}

int on_size(struct request *request, const struct size_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);

    if (!file)
        return no_such_open();
    uint64_t size = home_size(file);
    home_leave(file);
    return reply_with(request, &size, sizeof size);
}

/* The disk is shrunk first, so that readers can trust what it has below the size. */
int home_resize(struct home_file *file, uint64_t size, bool grow_only)
{
    struct report now = home_order(file, (struct order){.kind = ORDER_PROBE});
    struct order cut = {.kind = ORDER_TRUNCATE, .size = size, .stamp = stamp_through(now.clock)};

    if (grow_only && now.size >= size)
        return 0;
    int error =
        grow_only ? 0 : home_order_lead(file, (struct order){.kind = ORDER_SHRINK, .size = size}).status;
    if (error)
        return explain(error, "cannot resize %s: %s", file->path, strerror(-error));
    file->epoch++;
    file->resized = true;
    file->size_is_final = file->flush.covers_all = false;
    file->all_ours |= size == 0;
    file->scratch = file->mode == FLUSH_OFF && file->all_ours;
    home_order(file, cut);
    return 0;
}

int on_resize(struct request *request, const struct resize_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);
    int error = message->size > OFFSET_LIMIT ? -EFBIG : 0;

    if (!file)
        return no_such_open();
    flush_interrupt(file);
    if (!error)
        error = file->marked ? home_resize(file, message->size, message->grow_only) : no_such_open();
    home_leave(file);
    return error;
}

int on_sync(struct request *request, const struct sync_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);
    int error = 0;

    if (!file)
        return no_such_open();
    if (message->waits)
        error = flush_and_wait(file);
    else if (flush_is_automatic(file))
        flush_later(file, SYNCED_SECONDS);
    home_leave(file);
    return error;
}

/* The pointer and the lock give no orders, and so need no turn. */
static struct home_open *find_open(struct server *server, uint64_t id, uint64_t open_id,
                                   struct home_file **file)
{
    struct home_open *open = NULL;

    HASH_FIND(hh, server->homes, &id, sizeof id, *file);
    if (*file)
        DL_SEARCH_SCALAR((*file)->opens, open, id, open_id);
    return open;
}

int on_pointer(struct request *request, const struct pointer_message *message)
{
    struct home_file *file;
    struct home_open *open = find_open(request->server, message->file, message->open, &file);
    int64_t after = message->amount;

    if (!open)
        return no_such_open();
    if (!message->set && __builtin_add_overflow(open->pointer, message->amount, &after))
        return -EFBIG;
    reply_with(request, &open->pointer, sizeof open->pointer);
    open->pointer = after;
    return 0;
}

int on_lock(struct request *request, const struct lock_message *message)
{
    struct home_file *file;
    struct home_open *open;

    while ((open = find_open(request->server, message->file, message->open, &file)) && open->lock_holder)
        task_wait(&file->changed);
    if (!open)
        return no_such_open();
    open->lock_holder = message->session;
    return 0;
}

int on_unlock(struct request *request, const struct unlock_message *message)
{
    struct home_file *file;

    find_open(request->server, message->file, 0, &file);
    if (!file)
        return 0;
    for (struct home_open *open = file->opens; open; open = open->next) {
        if (open->lock_holder == message->session && (message->open == 0 || message->open == open->id))
            open->lock_holder = 0;
    }
    task_wake_all(&file->changed);
    return 0;
}
