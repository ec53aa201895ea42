/* A writer's side of the protocol: what is not yet published, commits, and the leases that spare them. */
#include "metadata/service.h"

#include <errno.h>
#include <utlist.h>

#define LEASE_SPANS 8

/* A range that this server has written in. */
struct lease {
    UT_hash_handle hh;
    uint64_t index;
    bool held;
    bool sole; /* Held, and no other server has ever published here. */
    bool due;
    struct lease *next_due;

    /* Whatever is not yet published lies in these spans, and has a stamp of at least `oldest`. */
    uint64_t oldest;
    size_t span_count;
    struct range spans[LEASE_SPANS];
};

struct committer {
    struct committer *prev;
    struct committer *next;
    metadata_committed done;
    void *arg;
    int status;
};

static struct lease *lease_find(struct metadata_file *file, uint64_t index, bool create)
{
    struct lease *lease = file->recent_lease;
    if (lease && lease->index == index)
        return lease;
    HASH_FIND(hh, file->leases, &index, sizeof index, lease);
    if (!lease && create && (lease = calloc(1, sizeof *lease))) {
        lease->index = index;
        HASH_ADD(hh, file->leases, index, sizeof index, lease);
        if (!lease->hh.tbl) {
            free(lease);
            lease = NULL;
        }
    }
    return file->recent_lease = lease;
}

bool lease_is_sole(struct metadata_file *file, uint64_t index)
{
    const struct lease *lease = lease_find(file, index, false);
    return lease && lease->sole;
}

static uint64_t distance(struct range a, struct range b)
{
    struct range common = range_intersect(a, b);
    return common.start > common.end ? common.start - common.end : 0;
}

static void add_span(struct lease *lease, struct range span)
{
    struct range *nearest = lease->spans;
    for (size_t i = 1; i < lease->span_count; i++)
        if (distance(lease->spans[i], span) < distance(*nearest, span))
            nearest = &lease->spans[i];
    /* Under a lease, publication is rare enough to walk everything between the lowest and highest write. */
    size_t room = lease->held ? 1 : LEASE_SPANS;
    if (!lease->span_count || (lease->span_count < room && distance(*nearest, span)))
        lease->spans[lease->span_count++] = span;
    else
        *nearest = (struct range){min_u64(nearest->start, span.start), max_u64(nearest->end, span.end)};
}

/* A commit publishes even under a lease, unless that is sole: a flushed extent may be evicted from `own`, and
 * the shard would then still name the server whose bytes it overwrote. */
static void mark_unpublished(struct metadata_file *file, struct lease *lease, struct range span,
                             uint64_t stamp)
{
    lease->oldest = lease->span_count ? min_u64(lease->oldest, stamp) : stamp;
    add_span(lease, span);
    if (!lease->due && !lease->sole) {
        lease->due = true;
        LL_PREPEND2(file->due, lease, next_due);
    }
}

int lease_note(struct metadata_file *file, const struct extent *extent)
{
    struct lease *lease = lease_find(file, extent->offset / LEASE_BYTES, true);
    if (!lease)
        return -ENOMEM;
    mark_unpublished(file, lease, extent_range(extent), extent->stamp);
    return 0;
}

static void set_held(struct metadata_file *file, struct lease *lease, bool held, bool sole)
{
    const struct metadata_host *host = &file->metadata->host;
    lease->held = held;
    lease->sole = sole;
    host->write_lease(host->arg, file->owner, lease->index, held);
}

int lease_adopt(struct metadata_file *file, uint64_t index)
{
    struct lease *lease = lease_find(file, index, true);
    if (!lease)
        return -ENOMEM;
    if (!lease->held)
        set_held(file, lease, true, true);
    mark_unpublished(file, lease, lease_range(index), 0);
    return 0;
}

struct publication {
    struct metadata_file *file;
    struct metadata_message *message;
    uint64_t oldest;
};

static void send_part(struct publication *publication)
{
    struct metadata_file *file = publication->file;
    struct metadata_header *header = &publication->message->header;
    service_send(file->metadata, shard_of(file, header->index), header);
    file->unacknowledged++;
    header->count = 0;
}

static int publish_piece(void *arg, const struct extent *piece)
{
    struct publication *publication = arg;
    if (piece->stamp && piece->stamp >= publication->oldest) {
        if (publication->message->header.count == MESSAGE_EXTENTS_MAX)
            send_part(publication);
        message_append(publication->message, piece);
    }
    return 0;
}

/* A failure travels to the shard, and comes back in its acknowledgement. */
static void publish(struct metadata_file *file, struct lease *lease, bool yield)
{
    struct metadata_message message;
    struct publication publication = {file, &message, lease->oldest};
    struct metadata_header *header = &publication.message->header;
    *header = (struct metadata_header){.kind = METADATA_PUBLISH,
                                       .flags = yield || lease->held ? FLAG_LEASED : 0,
                                       .file = file->id,
                                       .index = lease->index};
    int error = 0;
    for (size_t i = 0; i < lease->span_count && !error; i++)
        error = extent_map_walk(file->own, lease->spans[i], publish_piece, &publication);
    lease->span_count = 0;
    header->status = error;
    header->flags |= yield ? FLAG_YIELD : 0;
    if (header->count || error || yield)
        send_part(&publication);

    /* Another server may now overwrite these bytes. Merging them with a later write of ours would give them
     * its stamp, and so hide that server's write. */
    metadata_stop_merging(file, file->newest);
}

static void start_batch(struct metadata_file *file)
{
    file->batch = file->next_batch;
    file->next_batch = NULL;
    file->batch_status = 0;
    for (; file->due; file->due = file->due->next_due) {
        file->due->due = false;
        if (!file->due->sole)
            publish(file, file->due, false);
    }
}

/* Ends the batch if it can, and starts the next. The callbacks come last: they may drop the file. */
static void advance_batches(struct metadata_file *file)
{
    struct committer *finished = NULL;
    while (file->batch ? !file->unacknowledged : file->next_batch != NULL) {
        if (!file->batch) {
            start_batch(file);
            continue;
        }
        for (struct committer *committer = file->batch; committer; committer = committer->next)
            committer->status = file->batch_status;
        DL_CONCAT(finished, file->batch);
        file->batch = NULL;
    }
    uint64_t conflict = file->conflict;
    while (finished) {
        struct committer committer = *finished;
        free(finished);
        finished = committer.next;
        committer.done(committer.arg, committer.status, conflict);
    }
}

void metadata_commit(struct metadata_file *file, metadata_committed done, void *arg)
{
    if (file->solo) {
        done(arg, 0, 0);
        return;
    }
    struct committer *committer = malloc(sizeof *committer);
    if (!committer) {
        done(arg, -ENOMEM, 0);
        return;
    }
    /* After a sync, another node may overwrite these bytes without committing at once. */
    metadata_stop_merging(file, file->newest);
    *committer = (struct committer){.done = done, .arg = arg};
    DL_APPEND(file->next_batch, committer);
    advance_batches(file);
}

int lease_on_published(struct metadata_file *file, const struct metadata_header *header)
{
    const struct metadata_host *host = &file->metadata->host;
    struct lease *lease = lease_find(file, header->index, false);
    if (!lease || !file->unacknowledged)
        return -EPROTO;
    file->unacknowledged--;
    file->conflict = max_u64(file->conflict, header->conflict);
    if (header->status) {
        file->batch_status = header->status;
        mark_unpublished(file, lease, lease_range(lease->index), 0);
    } else if (header->flags & FLAG_LEASED) {
        /* The drain makes every writer take a new stamp if its own may be below one that the shard has. */
        host->drain(host->arg, file->owner);
        set_held(file, lease, true, header->flags & FLAG_SOLE);
    }
    advance_batches(file);
    return 0;
}

int lease_on_revoke(struct metadata_file *file, const struct metadata_header *header)
{
    const struct metadata_host *host = &file->metadata->host;
    struct lease *lease = lease_find(file, header->index, false);
    if (!lease || !lease->held)
        return -EPROTO;
    set_held(file, lease, false, false);
    host->drain(host->arg, file->owner);
    /* The shard has not heard of lookups that were answered under the lease. */
    lookups_invalidate(file);
    publish(file, lease, true);
    return 0;
}

void leases_free(struct metadata_file *file)
{
    struct lease *lease = file->leases;
    HASH_CLEAR(hh, file->leases);
    while (lease) {
        struct lease *next = lease->hh.next;
        free(lease);
        lease = next;
    }
    DL_CONCAT(file->batch, file->next_batch);
    while (file->batch) {
        struct committer *next = file->batch->next;
        free(file->batch);
        file->batch = next;
    }
}
