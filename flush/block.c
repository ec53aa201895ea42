#include "flush/block.h"

#include "common/fatal.h"
#include "common/file_key.h"
#include "common/whole_io.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>

/* A shorter direct write waits for the disk longer than a copy to the page cache takes. */
#define DIRECT_FROM (256 * KIB)
#define HUGE_PAGE (2 * MIB)
#define KEPT_BLOCKS 3
#define SHORTCUT_FROM (64 * KIB)

/* A block with at least SCATTER_FROM runs of at most TINY_BYTES each costs less to write through a mapping
 * than with a system call for each run. */
#define SCATTER_FROM 256
#define TINY_BYTES 256
#define SCATTER_RUNS 1024 /* One system call copies at most this many runs. */

/* Whole blocks are kept for the next flush. Freed among small allocations, each would leave a hole in the
 * heap that the next does not fit. */
static char *_Atomic kept_blocks[KEPT_BLOCKS];

/* A large block gets huge pages, because a direct write pins each page and hands it to the device by
 * itself. */
void flush_block_allocate(struct flush_block *block, uint64_t bytes)
{
    block->room = bytes < HUGE_PAGE ? bytes : max_u64(bytes, FLUSH_BLOCK_BYTES);
    for (int i = 0; block->room == FLUSH_BLOCK_BYTES && i < KEPT_BLOCKS; i++) {
        if ((block->bytes = atomic_exchange(&kept_blocks[i], NULL)))
            return;
    }
    block->bytes = must_have(aligned_alloc(bytes < HUGE_PAGE ? FLUSH_ALIGNMENT : HUGE_PAGE, block->room));
    if (bytes >= HUGE_PAGE)
        madvise(block->bytes, block->room, MADV_HUGEPAGE);
}

void flush_block_free(struct flush_block *block)
{
    free(block->runs);
    free(block->shortcuts);
    for (int i = 0; block->room == FLUSH_BLOCK_BYTES && i < KEPT_BLOCKS; i++) {
        if (atomic_compare_exchange_strong(&kept_blocks[i], &(char *){NULL}, block->bytes))
            return;
    }
    if (block->room >= HUGE_PAGE)
        madvise(block->bytes, block->room, MADV_DONTNEED);
    free(block->bytes);
}

void flush_block_add_run(struct flush_block *block, struct range range)
{
    if (block->run_count > 0 && block->runs[block->run_count - 1].end == range.start)
        block->runs[block->run_count - 1].end = range.end;
    else
        APPEND(block->runs, block->run_count, range);
}

struct range flush_block_add_shortcut(struct flush_block *block, struct range run, const char *bytes)
{
    const struct range pages = {round_up(run.start, FLUSH_ALIGNMENT), round_down(run.end, FLUSH_ALIGNMENT)};
    const size_t count = block->shortcut_count;

    /* A direct write needs the pages of the memory to be those of the file. */
    if (((uintptr_t)bytes - run.start) % FLUSH_ALIGNMENT != 0 || pages.end < pages.start + SHORTCUT_FROM ||
        count == MOST_SHORTCUTS || (count > 0 && block->shortcuts[count - 1].range.end > pages.start))
        return (struct range){run.end, run.end};
    APPEND(block->shortcuts, block->shortcut_count,
           (struct flush_shortcut){pages, bytes + (pages.start - run.start)});
    return pages;
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

static bool is_sorted(const struct flush_block *block)
{
    for (size_t i = 1; i < block->run_count; i++) {
        if (block->runs[i].start < block->runs[i - 1].start)
            return false;
    }
    return true;
}

uint64_t flush_block_tidy(struct flush_block *block)
{
    uint64_t bytes = 0;
    size_t kept = 0;

    if (!is_sorted(block))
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

/* Says where in memory the bytes of `part` are, and returns in how many places. */
static int find_places(const struct flush_block *block, struct range part, struct iovec *places)
{
    int count = 0;

    for (size_t i = 0; i < block->shortcut_count; i++) {
        const struct flush_shortcut *shortcut = &block->shortcuts[i];
        const struct range both = range_intersect(shortcut->range, part);

        if (range_is_empty(both))
            continue;
        if (part.start < both.start)
            places[count++] = (struct iovec){flush_block_at(block, part), both.start - part.start};
        places[count++] = (struct iovec){(char *)shortcut->bytes + (both.start - shortcut->range.start),
                                         both.end - both.start};
        part.start = both.end;
    }
    if (!range_is_empty(part))
        places[count++] = (struct iovec){flush_block_at(block, part), part.end - part.start};
    return count;
}

static int write_part(const struct flush_block *block, int fd, struct range part)
{
    struct iovec places[2 * MOST_SHORTCUTS + 1];
    int count;

    while ((count = find_places(block, part, places)) > 1) {
        const ssize_t put = pwritev(fd, places, count, (off_t)part.start);

        if (put == 0 || (put < 0 && errno != EINTR))
            return put == 0 ? -EIO : -errno;
        part.start += put > 0 ? (uint64_t)put : 0;
    }
    return count == 0 ? 0 : write_fully(fd, places->iov_base, places->iov_len, part.start);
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

static bool is_tiny(struct range run)
{
    return run.end - run.start <= TINY_BYTES;
}

/* A page fault costs as much as a few writes, so it pays only if pages have several runs each. */
static bool is_worth_mapping(const struct flush_block *block)
{
    size_t tiny = 0;
    size_t pages = 0;

    for (size_t i = 0; i < block->run_count; i++) {
        if (!is_tiny(block->runs[i]))
            continue;
        tiny++;
        pages +=
            i == 0 || block->runs[i].start / FLUSH_ALIGNMENT != block->runs[i - 1].start / FLUSH_ALIGNMENT;
    }
    return tiny >= SCATTER_FROM && tiny >= 4 * pages;
}

/* A local file system has one copy of each page, so a store changes the same bytes as a write. A network file
 * system may send the whole page, over what another node has written. */
static bool is_local(int fd)
{
    struct statfs system;

    if (fstatfs(fd, &system) != 0)
        return false;
    const uint32_t type = (uint32_t)system.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == TMPFS_MAGIC;
}

/* The file's pages in the range of a block. */
struct mapping {
    char *bytes;
    struct range range;
    struct iovec places[SCATTER_RUNS];
    char packed[SCATTER_RUNS * TINY_BYTES];
};

/* Maps the file's pages in the block's range. Returns NULL if they cannot be mapped. */
static struct mapping *map_block(const struct flush_block *block, int fd)
{
    const struct range range = {round_down(block->range.start, (uint64_t)getpagesize()), block->range.end};
    const int both_ways = file_reopen(fd, O_RDWR);

    if (both_ways < 0)
        return NULL;
    char *bytes = mmap(NULL, range.end - range.start, PROT_WRITE, MAP_SHARED, both_ways, (off_t)range.start);
    close(both_ways);
    if (bytes == MAP_FAILED)
        return NULL;
    struct mapping *mapping = must_have(malloc(sizeof *mapping));
    mapping->bytes = bytes;
    mapping->range = range;
    return mapping;
}

/* Copies the tiny ones among at most SCATTER_RUNS runs. The kernel does it, so that a full disk or a
 * truncation gives an error and not SIGBUS. */
static bool scatter(const struct flush_block *block, struct mapping *mapping, size_t first, size_t end)
{
    struct iovec packed = {mapping->packed, 0};
    size_t count = 0;

    for (const struct range *run = &block->runs[first]; run < &block->runs[end]; run++) {
        const size_t length = run->end - run->start;

        if (!is_tiny(*run))
            continue;
        memcpy(mapping->packed + packed.iov_len, flush_block_at(block, *run), length);
        packed.iov_len += length;
        mapping->places[count++] =
            (struct iovec){mapping->bytes + (run->start - mapping->range.start), length};
    }
    return process_vm_readv(getpid(), mapping->places, count, &packed, 1, 0) == (ssize_t)packed.iov_len;
}

/* Writes the tiny runs among the first `count`, and returns how far it got. The file must reach past them. */
static size_t write_tiny_runs(const struct flush_block *block, int fd, size_t count)
{
    struct mapping *mapping = map_block(block, fd);
    size_t done = 0;

    if (!mapping)
        return 0;
    while (done < count && scatter(block, mapping, done, min_u64(count, done + SCATTER_RUNS)))
        done = min_u64(count, done + SCATTER_RUNS);
    munmap(mapping->bytes, mapping->range.end - mapping->range.start);
    free(mapping);
    return done;
}

int flush_block_write(const struct flush_block *block, int fd, int direct)
{
    size_t scattered = 0;
    int error = 0;

    /* The last run still comes last, so that a file that is not whole is short. */
    if (is_worth_mapping(block) && is_local(fd)) {
        error = write_run(block, fd, direct, block->runs[block->run_count - 2]);
        scattered = error ? 0 : write_tiny_runs(block, fd, block->run_count - 2);
    }
    for (size_t i = 0; !error && i < block->run_count; i++) {
        if (i >= scattered || !is_tiny(block->runs[i]))
            error = write_run(block, fd, direct, block->runs[i]);
    }
    return error;
}
