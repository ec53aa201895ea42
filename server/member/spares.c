#include "server/member/spares.h"

#include "common/whole_io.h"
#include "flush/striping/layout.h"
#include "flush/target.h"
#include "server/member/drain.h"
#include "server/member/index.h"
#include "server/member/member.h"
#include "server/member/stale.h"
#include "server/member/views.h"
#include "server/rounds/keeping.h"
#include "server/runtime/disk.h"

#include <fcntl.h>

#define BATCH_EXTENTS 1024

struct spare {
    int fd;
    uint64_t base; /* The file on disk has the version's other bytes, up to here. */
};

struct batch {
    uint64_t newer_than;
    uint64_t end; /* The end of the last piece that the walk has seen. */
    size_t count;
    struct extent extents[BATCH_EXTENTS];
};

static int collect(void *arg, const struct extent *piece)
{
    struct batch *batch = arg;

    batch->end = extent_end(piece);
    if (piece->stamp > batch->newer_than)
        batch->extents[batch->count++] = *piece;
    return batch->count == BATCH_EXTENTS;
}

/* Flushed extents stay out: one may have been overwritten by another server's, which was then evicted. */
static void share_extents(struct member *file, struct member *spare, uint64_t newer_than)
{
    struct batch *batch = NEW(struct batch);
    int result = 1;

    batch->newer_than = newer_than;
    index_lock(file);
    index_lock(spare);
    while (result > 0 && batch->end < OFFSET_LIMIT) {
        batch->count = 0;
        result = index_walk_locked(file, (struct range){batch->end, OFFSET_LIMIT}, collect, batch);
        for (size_t i = 0; i < batch->count; i++)
            index_share(spare, &batch->extents[i]);
    }
    must(result < 0 ? result : 0);
    index_unlock(spare);
    index_unlock(file);
    free(batch);
}

int obey_freeze(struct member *member, const struct freeze_order *order, struct freeze_answer *answer)
{
    struct server *server = member->server;
    struct member *spare = member_add(server, order->spare, &member->key);

    (void)answer;
    must_set_text(&spare->path, member->path);
    spare->logged_as = member->id;
    spare->lane = member->lane;
    spare->is_solo = order->member_count == 1;
    spare->spare = must_copy(&(struct spare){-1, order->base}, sizeof(struct spare));
    spare->extents = must_have(metadata_file_open(server->metadata, spare->id, (const uint16_t *)(order + 1),
                                                  order->shard_count, spare->is_solo, spare));
    metadata_stop_merging(spare->extents, UINT64_MAX);
    drain(server);
    share_extents(member, spare, order->newer_than);
    return 0;
}

int obey_carry_over(struct member *member, const struct carry_over_order *order,
                    struct carry_over_answer *answer)
{
    (void)answer;
    keeping_carry_over(member->server, member->id, order->cut);
    return 0;
}

int obey_stop_keeping(struct member *member, const struct stop_keeping_order *order,
                      struct stop_keeping_answer *answer)
{
    (void)answer;
    if (order->spare)
        keeping_end_spare(member->server, order->spare);
    else
        keeping_end_in_place(member->server, member->id);
    return 0;
}

struct spare_job {
    int fd;
    const struct settings *settings;
    const struct make_spare_order *order;
    const char *path;
    struct flush_plan plan;
};

static int choose_layout(void *arg)
{
    struct spare_job *job = arg;
    const struct flush_outline *outline = &job->order->outline;

    job->plan = layout_choose(job->fd, &(struct layout_request){job->path, outline->size, outline->servers,
                                                                &outline->stripes, job->settings});
    return 0;
}

int obey_make_spare(struct member *member, const struct make_spare_order *order,
                    struct make_spare_answer *answer)
{
    struct server *server = member->server;
    struct spare_job job = {.settings = &server->settings, .order = order, .path = member->path};

    job.fd =
        keep_spare_make(server, member->id, member->path, member->lane, order->permissions, &order->terms);
    if (job.fd < 0)
        return job.fd;
    member->spare->fd = job.fd;
    disk_run(server, member->lane, choose_layout, &job);
    answer->plan = job.plan;
    return 0;
}

int obey_open_spare(struct member *member, const struct open_spare_order *order,
                    struct open_spare_answer *answer)
{
    const int fd = member->spare->fd >= 0
                       ? member->spare->fd
                       : keep_spare_open(member->server, member->id, member->path, member->lane);

    (void)order, (void)answer;
    member->spare->fd = fd < 0 ? -1 : fd;
    return fd < 0 ? fd : 0;
}

struct finish_job {
    int fd;
    const struct finish_spare_order *order;
};

static int complete(void *arg)
{
    const struct finish_job *job = arg;
    const int target = target_open_in_place(job->fd, false);
    const int error = target < 0 ? target : target_complete(target, job->order->size, &job->order->time);

    if (target >= 0)
        close(target);
    return error;
}

int obey_finish_spare(struct member *member, const struct finish_spare_order *order,
                      struct finish_spare_answer *answer)
{
    int error =
        disk_run(member->server, member->lane, complete, &(struct finish_job){member->spare->fd, order});

    (void)answer;
    return error ? error : keep_spare_finish(member->server, member->id);
}

int spare_descriptor(const struct member *member)
{
    return member->spare->fd;
}

struct base_read {
    int file;
    struct range range;
    char *bytes;
};

static int read_base(void *arg)
{
    const struct base_read *read = arg;
    const uint64_t length = read->range.end - read->range.start;
    const int fd = file_reopen(read->file, O_RDONLY);
    const int64_t got = fd < 0 ? fd : read_fully(fd, read->bytes, length, read->range.start);

    if (fd >= 0)
        close(fd);
    return got < 0 ? (int)got : (uint64_t)got < length ? -ERR_CHANGED : 0;
}

/* Returns the parts of `range` that the block lacks. The caller frees the array. */
static struct range *find_gaps(struct flush_block *block, struct range range, size_t *count)
{
    struct range *gaps = NULL;

    flush_block_tidy(block);
    for (size_t i = 0; i <= block->run_count && !range_is_empty(range); i++) {
        const struct range run = i < block->run_count ? block->runs[i] : (struct range){range.end, range.end};

        if (run.start > range.start)
            APPEND(gaps, *count, (struct range){range.start, min_u64(run.start, range.end)});
        range.start = max_u64(range.start, run.end);
    }
    return gaps;
}

int spare_fill(const struct member *member, struct range range, struct flush_block *block)
{
    size_t count = 0;

    if (!member->spare || range.start >= member->spare->base)
        return 0;
    range.end = min_u64(min_u64(range.end, block->range.end), member->spare->base);
    struct range *gaps = find_gaps(block, range, &count);
    if (count == 0)
        return 0;
    const int file = member_find(member->server, member->logged_as)->fd;
    if (view_is_stale(member->server, &member->key))
        view_renew(member->server, &member->key, file, member->lane);
    struct base_read read = {
        file, {gaps[0].start, gaps[count - 1].end}, must_have(malloc(gaps[count - 1].end - gaps[0].start))};
    int error = disk_run(member->server, member->lane, read_base, &read);
    for (size_t i = 0; !error && i < count; i++) {
        memcpy(flush_block_at(block, gaps[i]), read.bytes + (gaps[i].start - read.range.start),
               gaps[i].end - gaps[i].start);
        flush_block_add_run(block, gaps[i]);
    }
    free(read.bytes);
    free(gaps);
    return error;
}

void spare_free(struct member *member)
{
    if (member->spare && member->spare->fd >= 0)
        disk_close(member->server, member->lane, member->spare->fd);
    free(member->spare);
}
