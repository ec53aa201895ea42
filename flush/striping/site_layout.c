#include "flush/striping/site_layout.h"

const struct component *main_component(const struct site_layout *layout, uint64_t file_size, bool on_osts)
{
    const struct component *best = NULL;
    uint64_t most = 0;

    for (const struct component *part = layout->components; part < layout->components + layout->count;
         part++) {
        const uint64_t end = min_u64(part->extent.end, file_size);
        const uint64_t bytes = end - min_u64(end, part->extent.start);

        if (!(on_osts && part->is_on_mdt) && (!best || bytes > most)) {
            best = part;
            most = bytes;
        }
    }
    return best ? best : layout->components;
}

const char *reason_to_keep(const struct site_layout *layout, uint64_t file_size)
{
    const struct component *part = main_component(layout, file_size, false);

    if (layout->is_mirrored)
        return "it is mirrored";
    if (layout->extends_itself)
        return "it extends itself, and so avoids full OSTs";
    if (part->is_on_mdt)
        return "the file fits on the MDT";
    /* A plain layout would keep a file that grows in a pool for smaller ones. */
    if (part != &layout->components[layout->count - 1])
        return "the file may yet grow into another of its components";
    if (file_size == 0 || (file_size <= STRIPE_SIZE_FLOOR && part->stripes.count == 1))
        return "a plan would be no better";
    return NULL;
}
