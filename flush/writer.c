#include "flush/writer.h"

#include "flush/target.h"

#include <fcntl.h>
#include <unistd.h>

#define MOST_STREAMS 16
/* Besides a buffer for each stream, one is being gathered and one is ready to follow at once. */
#define SPARE_BUFFERS 2

struct buffer {
    const struct writer *writer;
    struct flush_block block;
    bool is_in_flight;
    void *begun;
};

struct writer {
    const struct writer_host *host;
    const struct writer_task *task;
    int file;   /* The target, to be opened anew when there is something to write. */
    int fd;     /* Negative until then. */
    int direct; /* The same with O_DIRECT; negative if there is none. */
    uint64_t block_bytes;
    struct buffer buffers[MOST_STREAMS + SPARE_BUFFERS];
    unsigned stream_count;
    unsigned written; /* The number of blocks begun. The buffers take them in rotation. */
    int error;        /* The first error that has occurred. */
};

static void show_descriptors(const struct writer *writer, int fd, int direct)
{
    if (writer->task->descriptors) {
        writer->task->descriptors[0] = fd;
        writer->task->descriptors[1] = direct;
    }
}

static int open_target(void *arg)
{
    struct writer *writer = arg;

    writer->fd = file_reopen(writer->file, O_WRONLY);
    if (writer->fd < 0)
        return writer->fd;
    writer->direct = file_reopen(writer->file, O_WRONLY | O_DIRECT);
    show_descriptors(writer, writer->fd, writer->direct);
    return 0;
}

static int sync_and_close(void *arg)
{
    const struct writer *writer = arg;
    int error = writer->error ? writer->error : target_sync(writer->fd);

    show_descriptors(writer, -1, -1);
    if (writer->direct >= 0)
        close(writer->direct);
    close(writer->fd);
    return error;
}

static int write_block(void *arg)
{
    const struct buffer *buffer = arg;

    return flush_block_write(&buffer->block, buffer->writer->fd, buffer->writer->direct);
}

static int do_now(struct writer *writer, int (*work)(void *writer))
{
    const struct writer_host *host = writer->host;

    return host->end(host->arg, host->begin(host->arg, work, writer, 0));
}

static void note_error(struct writer *writer, int error)
{
    writer->error = writer->error ? writer->error : error;
}

static void await_buffer(struct writer *writer, struct buffer *buffer)
{
    if (buffer->is_in_flight)
        note_error(writer, writer->host->end(writer->host->arg, buffer->begun));
    buffer->is_in_flight = false;
    if (buffer->block.shortcut_count > 0)
        writer->host->release(writer->host->arg, &buffer->block);
    buffer->block.shortcut_count = 0;
}

/* Writes one block from the start of `range`. Returns where to go on, which may be past the range. */
static uint64_t write_next_block(struct writer *writer, struct range range)
{
    const struct writer_host *host = writer->host;
    struct buffer *buffer = &writer->buffers[writer->written % (writer->stream_count + SPARE_BUFFERS)];
    struct flush_block *block = &buffer->block;

    await_buffer(writer, buffer);
    if (!block->bytes)
        flush_block_allocate(block, writer->block_bytes);
    range.end = min_u64(range.end, round_down(range.start, writer->block_bytes) + writer->block_bytes);
    block->range = (struct range){round_down(range.start, FLUSH_ALIGNMENT), range.end};
    block->run_count = 0;
    if (!writer->error)
        writer->error = host->gather(host->arg, range, block);

    const uint64_t end = block->range.end;
    const uint64_t bytes = flush_block_tidy(block);
    if (!writer->error && bytes == 0)
        return end < writer->task->range.end ? host->next_dirty(host->arg, end) : end;
    if (!writer->error && writer->fd < 0)
        writer->error = do_now(writer, open_target);
    if (writer->error)
        return end;
    buffer->writer = writer;
    buffer->begun = host->begin(host->arg, write_block, buffer, bytes);
    buffer->is_in_flight = true;
    writer->written++;
    return end;
}

/* The next stretch of the task's range, from `offset` on, that has no unit of another server in it. */
static struct range next_stretch(const struct writer_task *task, uint64_t offset)
{
    const struct flush_plan *plan = task->plan;

    if (!plan || offset >= task->range.end)
        return (struct range){offset, task->range.end};
    const uint64_t start = flush_plan_next(plan, task->place, offset);
    uint64_t end = round_down(start, plan->unit) + plan->unit;
    while (end < plan->size && end - start < FLUSH_BLOCK_BYTES && flush_plan_writer(plan, end) == task->place)
        end += plan->unit;
    return (struct range){start, min_u64(end, task->range.end)};
}

static uint64_t block_bytes_for(const struct writer_task *task)
{
    uint64_t bytes = FLUSH_BLOCK_BYTES;

    while (bytes > FLUSH_ALIGNMENT &&
           (bytes / 2 >= task->range.end - task->range.start || (task->rate > 0 && bytes > task->rate / 8)))
        bytes /= 2;
    return bytes;
}

/* A block of small stripes reaches several OSTs by itself. */
static unsigned streams_for(const struct writer_task *task, uint64_t block_bytes)
{
    const uint64_t blocks =
        task->stripe >= block_bytes ? task->osts : task->osts * task->stripe / block_bytes;

    return (unsigned)min_u64(max_u64(blocks, 1), MOST_STREAMS);
}

/* What a stream writes next, from `offset` on: where there are several, no more than one stripe or one block.
 */
static struct range claim(const struct writer *writer, uint64_t offset)
{
    const uint64_t most = max_u64(writer->task->stripe, writer->block_bytes);
    struct range stretch = next_stretch(writer->task, offset);

    if (writer->stream_count > 1)
        stretch.end = min_u64(stretch.end, round_down(stretch.start, most) + most);
    return stretch;
}

static void write_all(struct writer *writer)
{
    struct range streams[MOST_STREAMS] = {0};
    uint64_t unclaimed = writer->task->range.start;

    writer->block_bytes = block_bytes_for(writer->task);
    writer->stream_count = streams_for(writer->task, writer->block_bytes);
    for (unsigned turn = 0, idle = 0; !writer->error && idle < writer->stream_count; turn++) {
        struct range *stream = &streams[turn % writer->stream_count];

        if (range_is_empty(*stream)) {
            *stream = claim(writer, unclaimed);
            unclaimed = max_u64(unclaimed, stream->end);
        }
        idle = range_is_empty(*stream) ? idle + 1 : 0;
        if (idle == 0) {
            stream->start = write_next_block(writer, *stream);
            unclaimed = max_u64(unclaimed, stream->start);
        }
    }
    for (unsigned i = 0; i < writer->stream_count + SPARE_BUFFERS; i++) {
        await_buffer(writer, &writer->buffers[i]);
        flush_block_free(&writer->buffers[i].block);
    }
}

int writer_write_body(const struct writer_host *host, const struct writer_task *task, int file)
{
    struct writer writer = {.host = host, .task = task, .file = file, .fd = -1, .direct = -1};

    write_all(&writer);
    return writer.fd < 0 ? writer.error : do_now(&writer, sync_and_close);
}

int writer_write_end(const struct writer_host *host, const struct writer_task *task, int target)
{
    struct writer writer = {.host = host, .task = task, .fd = target, .direct = -1};

    write_all(&writer);
    return writer.error;
}
