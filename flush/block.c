#include "flush/block.h"

#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/whole_io.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

/* A shorter direct write waits for the disk longer than a copy to the page cache takes. */
#define DIRECT_FROM (256 * KIB)
#define HUGE_PAGE (2 * MIB)

int flush_target_open(struct flush_target *target, int fd)
{
    target->fd = file_reopen(fd, O_WRONLY);
    target->direct = target->fd >= 0 ? file_reopen(fd, O_WRONLY | O_DIRECT) : -1;
    return target->fd < 0 ? target->fd : 0;
}

void flush_target_close(struct flush_target *target)
{
    if (target->fd >= 0)
        close(target->fd);
    if (target->direct >= 0)
        close(target->direct);
    *target = (struct flush_target){-1, -1};
}

/* A direct write pins each page, and hands it to the device by itself. */
char *flush_block_allocate(uint64_t bytes)
{
    char *memory = aligned_alloc(bytes < HUGE_PAGE ? FLUSH_ALIGNMENT : HUGE_PAGE, bytes);

    if (memory && bytes >= HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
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

static int write_part(int fd, const struct flush_block *block, uint64_t start, uint64_t end)
{
    return write_fully(fd, block->bytes + (start - block->range.start), end - start, start);
}

static int write_run(const struct flush_target *target, const struct flush_block *block, struct range run)
{
    struct range inner = {round_up(run.start, FLUSH_ALIGNMENT), round_down(run.end, FLUSH_ALIGNMENT)};
    int error = -EINVAL;

    if (target->direct >= 0 && inner.end >= inner.start + DIRECT_FROM)
        error = write_part(target->direct, block, inner.start, inner.end);
    if (error == -EINVAL) /* Or the file system wants another alignment. */
        return write_part(target->fd, block, run.start, run.end);
    if (!error)
        error = write_part(target->fd, block, run.start, inner.start);
    return error ? error : write_part(target->fd, block, inner.end, run.end);
}

int flush_block_write(const struct flush_target *target, const struct flush_block *block)
{
    int error = 0;

    for (size_t i = 0; !error && i < block->run_count; i++)
        error = write_run(target, block, block->runs[i]);
    return error;
}

int flush_sync(int fd)
{
    int error = direct_result(fsync(fd));

    if (!error)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return error;
}

int flush_seal(int fd, uint64_t size)
{
    struct stat status;
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    int error = direct_fstat(fd, &status);

    if (!error && (uint64_t)status.st_size < size)
        error = direct_result(ftruncate(fd, (off_t)size));
    if (!error)
        error = direct_fstat(fd, &status);
    if (error)
        return error;
    /* Lustre keeps whole seconds, so a rewrite within this one would go unseen. Only the owner can do this.
     */
    times[1] = status.st_mtim;
    times[1].tv_sec--;
    futimens(fd, times);
    return flush_sync(fd);
}

int copy_file_content(int from, int to)
{
    int source = file_reopen(from, O_RDONLY);
    ssize_t copied = 0;

    if (source < 0)
        return source;
    while ((copied = sendfile(to, source, NULL, GIB)) > 0)
        continue;
    int error = direct_result(copied);
    close(source);
    return error;
}
