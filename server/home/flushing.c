#include "server/home/flushing.h"

#include "server/home/file.h"

bool home_flushes_unasked(const struct home_file *file)
{
    return file->mode == FLUSH_ASYNC || file->mode == FLUSH_SYNC;
}

uint64_t home_request_flush(struct home_file *file, enum haste haste)
{
    return flush_request(file->flush, haste, file->covered_epoch == file->epoch);
}

int home_await_flush(struct home_file *file, uint64_t number)
{
    flush_count_waiter(file->flush, 1);
    while (!flush_has_ended(file->flush, number) && file->state != FILE_GONE)
        task_wait(&file->changed);
    flush_count_waiter(file->flush, -1);
    if (home_is_forsaken(file))
        return 0;
    if (file->is_discarded)
        return explain(-ERR_CANCELLED, "%s was discarded before it reached the disk.", file->path);
    return flush_result(file->flush);
}

int home_flush_and_wait(struct home_file *file)
{
    struct held_error held;

    if (!home_is_marked(file))
        return 0;
    const uint64_t number = home_request_flush(file, HASTE_AT_ONCE);
    home_unlock(file);
    error_hold(&held, home_await_flush(file, number));
    mutex_lock(&file->mutex);
    return held.error ? error_restore(&held) : 0;
}

void home_order_flush(struct home_file *file, bool cancels)
{
    const struct home_spare *spare = file->running_spare;
    const uint64_t attempt = spare ? 1 : file->progress.attempts;

    free(order_give(file->server, file->members, spare ? spare->member_count : file->member_count,
                    spare ? spare->id : file->id, 0,
                    cancels ? ORDER_TO(cancel, attempt) : ORDER_TO(hurry, attempt)));
}

void home_interrupt_flush(struct home_file *file)
{
    if (!flush_is_running(file->flush) || (file->is_owed && file->spare && !file->spare->is_written))
        return;
    flush_count_hold(file->flush, 1);
    if (!flush_has_waiters(file->flush) || home_is_forsaken(file)) {
        file->covered_epoch = 0;
        home_order_flush(file, true);
    }
    while (flush_is_running(file->flush))
        home_await_change(file);
    flush_count_hold(file->flush, -1);
}
