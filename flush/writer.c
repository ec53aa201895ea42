#include "flush/writer.h"

#include "flush/target.h"

#include <fcntl.h>
#include <unistd.h>

#define BUFFERS 3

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
    struct buffer buffers[BUFFERS];
    unsigned written; /* Blocks. The buffers take them in rotation. */
    int error;        /* The first. */
};

static int open_target(void *arg)
{
    struct writer *writer = arg;

    writer->fd = file_reopen(writer->file, O_WRONLY);
    if (writer->fd < 0)
        return writer->fd;
    writer->direct = file_reopen(writer->file, O_WRONLY | O_DIRECT);
    return 0;
}

static int sync_and_close(void *arg)
{
    const struct writer *writer = arg;
    int error = writer->error ? writer->error : target_sync(writer->fd);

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
}

/* Writes one block from the start of `range`. Returns where to go on, which may be past the range. */
static uint64_t write_next_block(struct writer *writer, struct range range)
{
    const struct writer_host *host = writer->host;
    struct buffer *buffer = &writer->buffers[writer->written % BUFFERS];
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

static void write_all(struct writer *writer)
{
    struct range stretch = next_stretch(writer->task, writer->task->range.start);

    writer->block_bytes = block_bytes_for(writer->task);
    while (!writer->error && !range_is_empty(stretch))
        stretch = next_stretch(writer->task, write_next_block(writer, stretch));
    for (struct buffer *buffer = writer->buffers; buffer < writer->buffers + BUFFERS; buffer++) {
        await_buffer(writer, buffer);
        flush_block_free(&buffer->block);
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
