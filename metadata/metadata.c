#include "metadata/service.h"

#include <errno.h>

struct metadata *metadata_create(const struct metadata_host *host, const struct page_store *store,
                                 size_t memory)
{
    struct metadata *metadata = calloc(1, sizeof *metadata);
    if (!metadata)
        return NULL;
    metadata->host = *host;
    if (store && !(metadata->pager = extent_pager_create(store, memory))) {
        metadata_destroy(metadata);
        return NULL;
    }
    return metadata;
}

static void file_free(struct metadata_file *file, bool refuse)
{
    HASH_DEL(file->metadata->files, file);
    shard_free(file, refuse);
    leases_free(file);
    lookups_free(file);
    extent_map_destroy(file->own);
    free(file->truncations);
    free(file->shards);
    free(file);
}

void metadata_file_drop(struct metadata_file *file)
{
    file_free(file, true);
}

void metadata_destroy(struct metadata *metadata)
{
    if (!metadata)
        return;
    metadata->host.release = NULL;
    for (struct metadata_file *file = metadata->files, *next; file; file = next) {
        next = file->hh.next;
        file_free(file, false);
    }
    extent_pager_destroy(metadata->pager);
    free(metadata);
}

uint64_t metadata_extent_count(const struct metadata *metadata)
{
    uint64_t count = 0;
    for (const struct metadata_file *file = metadata->files; file; file = file->hh.next)
        count +=
            (file->own ? extent_map_count(file->own) : 0) + (file->shard ? extent_map_count(file->shard) : 0);
    return count;
}

static struct metadata_file *file_find(struct metadata *metadata, uint64_t id, bool create)
{
    struct metadata_file *file;
    HASH_FIND(hh, metadata->files, &id, sizeof id, file);
    if (file || !create || !(file = calloc(1, sizeof *file)))
        return file;
    file->metadata = metadata;
    file->id = id;
    HASH_ADD(hh, metadata->files, id, sizeof id, file);
    if (file->hh.tbl)
        return file;
    free(file);
    return NULL;
}

static void release_piece(void *arg, const struct extent *piece)
{
    const struct metadata_file *file = arg;
    const struct metadata_host *host = &file->metadata->host;
    if (host->release)
        host->release(host->arg, file->owner, piece);
}

struct metadata_file *metadata_file_open(struct metadata *metadata, uint64_t id, const uint16_t *shards,
                                         size_t count, bool solo, void *owner)
{
    struct metadata_file *file = count ? file_find(metadata, id, true) : NULL;
    if (!file || file->own)
        return NULL;
    uint16_t *copy = malloc(count * sizeof *shards);
    if (!copy || !(file->own = extent_map_create(metadata->pager, release_piece, file))) {
        free(copy);
        if (!file->ranges)
            file_free(file, false);
        return NULL;
    }
    file->shards = memcpy(copy, shards, count * sizeof *shards);
    file->shard_count = count;
    file->solo = solo;
    file->owner = owner;
    return file;
}

struct extent_map *metadata_own(struct metadata_file *file)
{
    return file->own;
}

static int find_first(void *arg, const struct extent *piece)
{
    *(uint64_t *)arg = piece->offset;
    return piece->stamp != 0;
}

int metadata_end_solo(struct metadata_file *file)
{
    if (!file->solo)
        return 0;
    for (struct range left = WHOLE_FILE;;) {
        uint64_t offset;
        int found = extent_map_walk(file->own, left, find_first, &offset);
        if (found < 0)
            return found;
        if (!found)
            break;
        uint64_t index = offset / LEASE_BYTES;
        int error = shard_adopt(file, index);
        if (error || (error = lease_adopt(file, index)))
            return error;
        left.start = lease_range(index).end;
    }
    file->solo = false;
    metadata_stop_merging(file, file->newest);
    /* Lookups were answered locally while the file was solo, so no shard would invalidate them. */
    lookups_invalidate(file);
    return 0;
}

void metadata_stop_merging(struct metadata_file *file, uint64_t stamp)
{
    file->merge_above = max_u64(file->merge_above, stamp);
}

void metadata_pause_merging(struct metadata_file *file, bool is_paused)
{
    file->is_merging_paused = is_paused;
}

uint64_t surviving_length(const struct metadata_file *file, const struct extent *extent)
{
    uint64_t end = extent_end(extent);
    for (size_t i = file->truncation_count; i-- && file->truncations[i].through >= extent->stamp;)
        end = min_u64(end, file->truncations[i].size);
    return max_u64(end, extent->offset) - extent->offset;
}

int metadata_add(struct metadata_file *file, const struct extent *extent)
{
    struct range left = {extent->offset, extent->offset + surviving_length(file, extent)};
    struct range truncated = {left.end, extent_end(extent)};
    const uint64_t merge_above = file->is_merging_paused ? UINT64_MAX : file->merge_above;
    file->newest = max_u64(file->newest, extent->stamp);
    while (!range_is_empty(left)) {
        struct range part = {left.start,
                             min_u64(left.end, round_down(left.start, LEASE_BYTES) + LEASE_BYTES)};
        struct extent piece = extent_cut(extent, part);
        int error = file->solo ? 0 : lease_note(file, &piece);
        if (error || (error = extent_map_put(file->own, &piece, merge_above)))
            return error;
        left.start = part.end;
    }
    if (!range_is_empty(truncated)) {
        struct extent piece = extent_cut(extent, truncated);
        release_piece(file, &piece);
    }
    return 0;
}

static bool truncation_covers(struct truncation wide, struct truncation narrow)
{
    return wide.size <= narrow.size && wide.through >= narrow.through;
}

static int remember_truncation(struct metadata_file *file, struct truncation latest)
{
    for (size_t i = 0; i < file->truncation_count; i++)
        if (truncation_covers(file->truncations[i], latest))
            return 0;
    struct truncation *list = realloc(file->truncations, (file->truncation_count + 1) * sizeof *list);
    if (!list)
        return -ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < file->truncation_count; i++)
        if (!truncation_covers(latest, list[i]))
            list[count++] = list[i];
    file->truncations = list;
    file->truncation_count = count + 1;
    for (; count && list[count - 1].through > latest.through; count--)
        list[count] = list[count - 1];
    list[count] = latest;
    return 0;
}

int metadata_truncate(struct metadata_file *file, uint64_t size, uint64_t through)
{
    struct range cut = {size, OFFSET_LIMIT};
    metadata_stop_merging(file, through);
    /* A write that the truncation cuts before it is published may in truth have followed one that survives,
     * so its writer has to repeat it. */
    file->conflict = max_u64(file->conflict, through);
    int error = remember_truncation(file, (struct truncation){size, through});
    if (!error)
        error = extent_map_erase(file->own, cut, through);
    if (!error && file->shard)
        error = extent_map_erase(file->shard, cut, through);
    lookups_invalidate(file);
    return error;
}

void service_send(struct metadata *metadata, int to, const struct metadata_header *header)
{
    metadata->host.send(metadata->host.arg, to, header,
                        sizeof *header + header->count * sizeof(struct wire_extent));
}

/* The file was dropped here, or there is no memory for it. Whoever waits for an answer gets one. */
static int receive_for_no_file(struct metadata *metadata, int from, struct metadata_header *header)
{
    if (header->kind == METADATA_PUBLISH || header->kind == METADATA_LOOKUP) {
        shard_refuse(metadata, from, header, header->flags & FLAG_LEASED ? -ERR_DROPPED : -ENOMEM);
    } else if (header->kind == METADATA_REVOKE) {
        header->kind = METADATA_PUBLISH;
        header->flags = FLAG_LEASED | FLAG_YIELD;
        header->status = -ERR_DROPPED;
        service_send(metadata, from, header);
    }
    return 0;
}

uint64_t metadata_message_file(const void *bytes, size_t length)
{
    struct metadata_header header = {0};
    if (length >= sizeof header)
        memcpy(&header, bytes, sizeof header);
    return header.file;
}

int metadata_receive(struct metadata *metadata, int from, const void *bytes, size_t length)
{
    struct metadata_header header;
    if (from < 0 || from >= MAX_SERVERS || message_parse(bytes, length, &header))
        return -EPROTO;
    const void *extents = (const char *)bytes + sizeof header;
    bool request = header.kind == METADATA_PUBLISH || header.kind == METADATA_LOOKUP;
    struct metadata_file *file = file_find(metadata, header.file, request && !(header.flags & FLAG_LEASED));

    switch (header.kind) {
    case METADATA_PUBLISH:
    case METADATA_LOOKUP:
        return file ? shard_on_request(file, from, &header, extents)
                    : receive_for_no_file(metadata, from, &header);
    case METADATA_FORGOTTEN:
        return file ? shard_on_forgotten(file, &header) : 0;
    case METADATA_PUBLISHED:
        return file && file->own ? lease_on_published(file, &header) : 0;
    case METADATA_FOUND:
        return file && file->own ? lookup_on_found(file, &header, extents) : 0;
    case METADATA_REVOKE:
        return file && file->own ? lease_on_revoke(file, &header)
                                 : receive_for_no_file(metadata, from, &header);
    case METADATA_FORGET:
        if (file)
            lookups_invalidate(file);
        header.kind = METADATA_FORGOTTEN;
        service_send(metadata, from, &header);
        return 0;
    default:
        return -EPROTO;
    }
}
