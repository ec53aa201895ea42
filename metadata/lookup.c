/* A reader's side of the protocol: asks the shard, and lays this server's own extents over its answer. */
#include "metadata/service.h"

#include <errno.h>
#include <utlist.h>

struct lookup {
    struct lookup *prev;
    struct lookup *next;
    uint64_t serial;
    struct range range;
    size_t limit;
    metadata_found found;
    void *arg;
};

struct overlay {
    struct metadata_file *file;

    /* What the shard has, and the first of its extents that the walk has not passed. */
    const struct metadata_header *header;
    const void *published;
    size_t next;

    struct range window;
    size_t limit;
    struct extent *extents;
    size_t count;
    size_t capacity;
};

enum { WINDOW_FULL = 1 };

void lookups_invalidate(struct metadata_file *file)
{
    const struct metadata_host *host = &file->metadata->host;
    if (file->answered)
        host->invalidate(host->arg, file->owner);
    file->answered = false;
}

static int emit(struct overlay *overlay, const struct extent *extent, struct range part)
{
    if (!extent->stamp || range_is_empty(part))
        return 0;
    if (overlay->count == overlay->limit) {
        overlay->window.end = part.start;
        return WINDOW_FULL;
    }
    if (overlay->count == overlay->capacity) {
        size_t capacity = min_u64(overlay->limit, 4 * overlay->capacity + 16);
        struct extent *extents = realloc(overlay->extents, capacity * sizeof *extents);
        if (!extents)
            return -ENOMEM;
        overlay->extents = extents;
        overlay->capacity = capacity;
    }
    overlay->extents[overlay->count++] = extent_cut(extent, part);
    return 0;
}

/* Emits `own`, which may be a hole, and within it the newer extents of other servers. */
static int overlay_piece(void *arg, const struct extent *own)
{
    struct overlay *overlay = arg;
    struct range left = extent_range(own);
    for (; overlay->next < overlay->header->count; overlay->next++) {
        struct extent other = message_extent(overlay->header, overlay->published, overlay->next);
        other.length = surviving_length(overlay->file, &other);
        struct range part = range_intersect(extent_range(&other), left);
        if (!range_is_empty(part) && other.stamp > own->stamp &&
            stamp_server(other.stamp) != overlay->file->metadata->host.self) {
            int result = emit(overlay, own, (struct range){left.start, part.start});
            if (result || (result = emit(overlay, &other, part)))
                return result;
            left.start = part.end;
        }
        if (extent_end(&other) > left.end)
            break;
    }
    return emit(overlay, own, left);
}

/* A truncation may have reached the shard and not yet this server. Whatever had overwritten our older
 * extents is then gone from the answer, and they must not show in its place. */
static int overlay_truncated(void *arg, const struct extent *own)
{
    const struct overlay *overlay = arg;
    struct truncation truncation = overlay->header->truncation;
    if (!own->stamp || own->stamp > truncation.through || extent_end(own) <= truncation.size)
        return overlay_piece(arg, own);
    struct extent kept = *own;
    kept.length = max_u64(truncation.size, own->offset) - own->offset;
    struct extent hole = {extent_end(&kept), own->length - kept.length, ADDRESS_NONE, 0};
    int result = overlay_piece(arg, &kept);
    return result ? result : overlay_piece(arg, &hole);
}

static void answer(struct metadata_file *file, const struct lookup *lookup,
                   const struct metadata_header *header, const void *published)
{
    const struct metadata_host *host = &file->metadata->host;
    struct overlay overlay = {.file = file,
                              .header = header,
                              .published = published,
                              .window = lookup->range,
                              .limit = lookup->limit};
    int result = header->status;
    if (!result) {
        host->drain(host->arg, file->owner);
        result = extent_map_walk(file->own, lookup->range, overlay_truncated, &overlay);
    }
    file->answered = true;
    if (result < 0)
        lookup->found(lookup->arg, result, lookup->range, NULL, 0);
    else
        lookup->found(lookup->arg, 0, overlay.window, overlay.extents, overlay.count);
    free(overlay.extents);
}

void metadata_lookup(struct metadata_file *file, struct range range, size_t limit, metadata_found found,
                     void *arg)
{
    struct lookup asked = {
        .range = range_intersect(range, WHOLE_FILE), .limit = max_u64(limit, 1), .found = found, .arg = arg};
    if (range_is_empty(asked.range)) {
        found(arg, -EINVAL, range, NULL, 0);
        return;
    }
    uint64_t index = range.start / LEASE_BYTES;
    struct range whole = lease_range(index);
    if (!file->solo)
        asked.range = range_intersect(asked.range, whole);
    if (file->solo || lease_is_sole(file, index)) {
        answer(file, &asked, &(struct metadata_header){0}, NULL);
        return;
    }

    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup) {
        found(arg, -ENOMEM, range, NULL, 0);
        return;
    }
    *lookup = asked;
    lookup->serial = ++file->metadata->last_lookup;
    DL_APPEND(file->lookups, lookup);
    service_send(file->metadata, shard_of(file, index),
                 &(struct metadata_header){.kind = METADATA_LOOKUP,
                                           .file = file->id,
                                           .index = index,
                                           .serial = lookup->serial,
                                           .start = (uint32_t)(asked.range.start - whole.start),
                                           .end = (uint32_t)(asked.range.end - whole.start),
                                           .limit = (uint32_t)min_u64(asked.limit, MESSAGE_EXTENTS_MAX)});
}

int lookup_on_found(struct metadata_file *file, const struct metadata_header *header, const void *extents)
{
    struct range window = header_window(header);
    struct lookup *lookup;
    DL_SEARCH_SCALAR(file->lookups, lookup, serial, header->serial);
    if (!lookup || window.start != lookup->range.start || window.end > lookup->range.end)
        return -EPROTO;
    DL_DELETE(file->lookups, lookup);
    lookup->range = window;
    answer(file, lookup, header, extents);
    free(lookup);
    return 0;
}

void lookups_free(struct metadata_file *file)
{
    while (file->lookups) {
        struct lookup *next = file->lookups->next;
        free(file->lookups);
        file->lookups = next;
    }
}
