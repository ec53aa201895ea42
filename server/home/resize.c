#include "server/home/resize.h"

#include "common/stamp.h"
#include "server/home/file.h"

/* The disk is shrunk first, so that readers can trust it wherever the cache has a hole. */
int home_resize(struct home_file *file, uint64_t size, bool grow_only)
{
    if (size > OFFSET_LIMIT)
        return -EFBIG;
    const struct report now = home_order(file, ORDER_TO(query, .admits = ADMIT_ALL));
    if (grow_only && now.size >= size)
        return 0;
    int error = grow_only ? 0 : home_order_primary(file, ORDER_TO(shrink, size)).status;
    if (error)
        return explain(error, "cannot resize %s: %s", file->path, error_text(error));
    file->epoch++;
    file->resized_at = stamp_through(now.clock);
    file->size = SIZE_UNKNOWN;
    if (size == 0)
        file->authorship = file->mode == FLUSH_OFF ? BYTES_SCRATCH : BYTES_OURS;
    home_order(file, ORDER_TO(truncate, size, file->resized_at));
    return 0;
}
