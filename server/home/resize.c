#include "server/home/resize.h"

#include "common/stamp.h"
#include "server/home/file.h"
#include "server/home/flushing.h"
#include "server/home/rounds.h"
#include "server/home/spare.h"

static bool spare_needs_disk(const struct home_file *file, uint64_t from)
{
    return file->spare && !file->spare->is_written && file->spare->base > from;
}

static int shrink_disk(struct home_file *file, uint64_t size)
{
    if (spare_needs_disk(file, size))
        spare_end(file, false);
    if (size < file->disk.size)
        spare_end_keeping_in_place(file);
    size = min_u64(size, file->disk_limit);
    const struct report report = home_order_primary(file, ORDER_TO(shrink, size));
    if (!report.status && report.answer.shrink.old_size > size)
        home_tell_of_change(file, report.answer.shrink.old_size);
    return report.status;
}

/* The disk is shrunk first, so that readers can trust it wherever the cache has a hole. But the disk of a
 * file that is being rewritten may have the only whole checkpoint, so its readers get a limit instead. */
int home_resize(struct home_file *file, uint64_t size, enum resizing how)
{
    if (size > OFFSET_LIMIT)
        return -EFBIG;
    if (how == RESIZE_AT_ONCE && spare_needs_disk(file, size))
        rounds_settle(file, false);
    home_interrupt_flush(file);
    if (!home_is_marked(file))
        return -ERR_DROPPED;
    const struct report now = home_order(file, ORDER_TO(query, .admits = ADMIT_ALL));
    const bool is_deferred = how == RESIZE_CACHED && file->is_rewritten;
    if (how == RESIZE_GROW && now.size >= size)
        return 0;
    int error = how == RESIZE_GROW || is_deferred ? 0 : shrink_disk(file, size);
    if (error)
        return explain(error, "cannot resize %s: %s", file->path, error_text(error));
    if (is_deferred)
        file->disk_limit = min_u64(file->disk_limit, size);
    if (how != RESIZE_GROW)
        file->base = min_u64(file->base, size);
    file->epoch++;
    file->resized_at = stamp_through(now.clock);
    file->size = SIZE_UNKNOWN;
    if (size == 0)
        file->authorship = file->mode == FLUSH_OFF ? BYTES_SCRATCH : BYTES_OURS;
    home_order(file, ORDER_TO(truncate, size, file->resized_at, file_clock_ns(), is_deferred));
    return 0;
}
