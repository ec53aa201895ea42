#include "server/home/shared.h"

#include "server/home/copies.h"
#include "server/home/file.h"
#include "server/home/flushing.h"
#include "server/home/lag.h"
#include "server/home/resize.h"

#define APPEND_POLL_SECONDS 0.001

static int no_such_open(void)
{
    return explain(-EBADF, "the file is no longer open: the rank that opened it has ended");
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

int on_resize(struct request *request, const struct resize_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);

    if (!file)
        return no_such_open();
    int error = file->is_demoted
                    ? -ERR_DROPPED
                    : home_resize(file, message->size, message->grow_only ? RESIZE_GROW : RESIZE_CACHED);
    if (error == -ERR_DROPPED)
        error = file->is_demoted ? -ERR_DEMOTED : no_such_open();
    home_leave(file);
    return error;
}

int on_sync(struct request *request, const struct sync_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);
    int error = 0;

    if (!file)
        return no_such_open();
    if (message->waits) {
        error = home_flush_and_wait(file);
    } else if (home_is_marked(file) && home_flushes_unasked(file)) {
        file->is_wanted_open = true;
        lag_note_behind(file);
        flush_request_later(file->flush, message->interval);
    }
    if (!message->waits && message->wants_copy)
        error = home_secure(file, true, request);
    home_leave(file);
    return error;
}

/* The pointer and the lock give no orders, and so need no mutex. */
static struct home_open *find_open(struct server *server, uint64_t id, uint64_t open_id,
                                   struct home_file **file)
{
    struct home_open *open = NULL;

    *file = home_find(server, id);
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

void home_await_appends(struct home_file *file)
{
    while (file->state != FILE_GONE) {
        if (home_order(file, ORDER_TO(query, .admits = ADMIT_ALL)).is_appended) {
            home_unlock(file);
            task_sleep(APPEND_POLL_SECONDS);
            mutex_lock(&file->mutex);
        } else if (file->append_holder) {
            home_await_change(file);
        } else {
            return;
        }
    }
}

/* The reply is the size. */
static int lock_for_append(struct request *request, const struct lock_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);

    if (!file)
        return no_such_open();
    while (file->append_holder && file->state != FILE_GONE)
        home_await_change(file);
    home_await_appends(file);
    const int error = file->state == FILE_GONE ? no_such_open() : file->is_demoted ? -ERR_DEMOTED : 0;
    const uint64_t size = error ? 0 : home_size(file);
    if (!error)
        file->append_holder = message->session;
    home_leave(file);
    return error ? error : reply_with(request, &size, sizeof size);
}

int on_lock(struct request *request, const struct lock_message *message)
{
    struct home_file *file;
    struct home_open *open;

    if (message->open == APPEND_LOCK)
        return lock_for_append(request, message);
    while ((open = find_open(request->server, message->file, message->open, &file)) && open->lock_holder)
        task_wait(&file->changed);
    if (!open)
        return no_such_open();
    open->lock_holder = message->session;
    return 0;
}

int on_unlock(struct request *request, const struct unlock_message *message)
{
    struct home_file *file = home_find(request->server, message->file);

    if (!file)
        return 0;
    if (file->append_holder == message->session && (message->open == 0 || message->open == APPEND_LOCK))
        file->append_holder = 0;
    for (struct home_open *open = file->opens; open; open = open->next) {
        if (open->lock_holder == message->session && (message->open == 0 || message->open == open->id))
            open->lock_holder = 0;
    }
    task_wake_all(&file->changed);
    return 0;
}
