#include "flush/block.h"

#include "common/fatal.h"
#include "common/whole_io.h"

#include <sys/mman.h>

/* A shorter direct write waits for the disk longer than a copy to the page cache takes. */
#define DIRECT_FROM (256 * KIB)
#define HUGE_PAGE (2 * MIB)

/* Huge pages, because a direct write pins each page and hands it to the device by itself. */
void flush_block_allocate(struct flush_block *block, uint64_t bytes)
{
    block->bytes = must_have(aligned_alloc(bytes < HUGE_PAGE ? FLUSH_ALIGNMENT : HUGE_PAGE, bytes));
    if (bytes >= HUGE_PAGE)
        madvise(block->bytes, bytes, MADV_HUGEPAGE);
}

void flush_block_free(struct flush_block *block)
{
    free(block->bytes);
    free(block->runs);
}

void flush_block_add_run(struct flush_block *block, struct range range)
{
    if (block->run_count > 0 && block->runs[block->run_count - 1].end == range.start)
        block->runs[block->run_count - 1].end = range.end;
    else
        APPEND(block->runs, block->run_count, range);
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

uint64_t flush_block_tidy(struct flush_block *block)
{
    uint64_t bytes = 0;
    size_t kept = 0;

    if (block->run_count > 1)
        qsort(block->runs, block->run_count, sizeof *block->runs, by_start);
    for (size_t i = 0; i < block->run_count; i++) {
        bytes += block->runs[i].end - block->runs[i].start;
        if (kept > 0 && block->runs[kept - 1].end == block->runs[i].start)
            block->runs[kept - 1].end = block->runs[i].end;
        else
            block->runs[kept++] = block->runs[i];
    }
    block->run_count = kept;
    return bytes;
}

static int write_part(const struct flush_block *block, int fd, struct range part)
{
    return write_fully(fd, flush_block_at(block, part), part.end - part.start, part.start);
}

static int write_run(const struct flush_block *block, int fd, int direct, struct range run)
{
    struct range inner = {round_up(run.start, FLUSH_ALIGNMENT), round_down(run.end, FLUSH_ALIGNMENT)};
    int error = -EINVAL;

    if (direct >= 0 && inner.end >= inner.start + DIRECT_FROM)
        error = write_part(block, direct, inner);
    if (error == -EINVAL) /* The run is short, or the file system wants another alignment. */
        return write_part(block, fd, run);
    if (!error)
        error = write_part(block, fd, (struct range){run.start, inner.start});
    return error ? error : write_part(block, fd, (struct range){inner.end, run.end});
}

int flush_block_write(const struct flush_block *block, int fd, int direct)
{
    int error = 0;

    for (size_t i = 0; !error && i < block->run_count; i++)
        error = write_run(block, fd, direct, block->runs[i]);
    return error;
}
