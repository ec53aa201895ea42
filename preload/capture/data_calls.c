/* These calls read, write and seek on captured descriptors. */
#include "preload/interpose.h"

#include "common/clock.h"
#include "preload/capture/service.h"

#include <elf.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define AT_POSITION INT64_MIN /* As an offset, this stands for the descriptor's position. */
#define FEW_PIECES 8
#define SURELY_FITS (1LL << 31) /* Any file system takes an offset up to this. */

/* One read or write. */
struct transfer {
    struct piece *pieces;
    size_t count;
    uint64_t length;
    int64_t offset;
};

static void place_at(const struct transfer *transfer, uint64_t offset)
{
    for (size_t i = 0; i < transfer->count; offset += transfer->pieces[i++].length)
        transfer->pieces[i].offset = offset;
}

/* The position moves only if no other thread has moved it meanwhile. Else the read is made again. */
static long read_pieces(struct description *description, const struct transfer *transfer)
{
    const bool moves = transfer->offset == AT_POSITION;
    uint64_t offset = moves ? description->position : (uint64_t)transfer->offset;
    uint64_t done = 0;

    do {
        if (offset & POSITION_GONE)
            return -ERR_DEMOTED;
        if (offset + transfer->length > INT64_MAX)
            return -EINVAL;
        place_at(transfer, offset);
        const int error = client_read(description->file, transfer->pieces, transfer->count, &done);
        if (error)
            return error;
    } while (moves && !atomic_compare_exchange_strong(&description->position, &offset, offset + done));
    atomic_store_explicit(&description->bytes_read, description->bytes_read + done, memory_order_relaxed);
    return (long)done;
}

static int write_at_position(struct description *description, const struct transfer *transfer)
{
    uint64_t offset = description->position;

    do {
        if (offset & POSITION_GONE)
            return -ERR_DEMOTED;
        if (offset + transfer->length > INT64_MAX)
            return -EINVAL;
        if (offset + transfer->length > description->size_limit)
            return -ERR_DEMOTED;
    } while (!atomic_compare_exchange_weak(&description->position, &offset, offset + transfer->length));
    place_at(transfer, offset);
    const int error = client_write(description->file, transfer->pieces, transfer->count);
    if (error)
        atomic_compare_exchange_strong(&description->position, &(uint64_t){offset + transfer->length},
                                       offset);
    return error;
}

static int write_at_offset(struct description *description, const struct transfer *transfer)
{
    const uint64_t end = (uint64_t)transfer->offset + transfer->length;

    if (end > description->size_limit)
        return end > INT64_MAX ? -EINVAL : -ERR_DEMOTED;
    place_at(transfer, (uint64_t)transfer->offset);
    return client_write(description->file, transfer->pieces, transfer->count);
}

/* Signals wait, as they do for the kernel's appends: a handler that appended too would wait for its own
 * thread. */
static int append(struct description *description, const struct transfer *transfer)
{
    sigset_t all;
    sigset_t before;
    uint64_t size;

    if (description->size_limit < INT64_MAX && client_size(description->file, &size) == 0 &&
        size + transfer->length > description->size_limit)
        return -ERR_DEMOTED;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const int error = client_append(description->file, transfer->pieces, transfer->count);
    uint64_t position = description->position;
    while (!error && transfer->offset == AT_POSITION && !(position & POSITION_GONE) &&
           !atomic_compare_exchange_weak(&description->position, &position,
                                         transfer->pieces[0].offset + transfer->length))
        continue;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* The kernel and the dynamic linker read programs and libraries themselves. */
static bool begins_program(const struct piece *first)
{
    const Elf64_Ehdr *header = (const void *)first->memory;

    if (first->offset != 0 || first->length < 2)
        return false;
    return memcmp(first->memory, "#!", 2) == 0 ||
           (first->length > offsetof(Elf64_Ehdr, e_machine) &&
            memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
            memcmp(&header->e_type, &(Elf64_Half){ET_REL}, sizeof header->e_type) != 0);
}

static long write_pieces(struct description *description, const struct transfer *transfer)
{
    const int flags = atomic_load_explicit(&description->flags, memory_order_relaxed);
    int error;

    if (flags & O_APPEND) {
        error = append(description, transfer);
    } else if (transfer->offset == AT_POSITION) {
        error = write_at_position(description, transfer);
    } else {
        error = write_at_offset(description, transfer);
    }
    if (error)
        return error;
    atomic_store_explicit(&description->wrote, true, memory_order_relaxed);
    if (begins_program(transfer->pieces))
        description_warn(description, description_demote(description, "being a program"));
    error = flags & O_DSYNC ? description_sync(description) : 0;
    return error ? error : (long)transfer->length;
}

static long move_pieces(struct description *description, const struct transfer *transfer, bool writing)
{
    const int access = atomic_load_explicit(&description->flags, memory_order_relaxed) & O_ACCMODE;

    if (transfer->offset < 0 && transfer->offset != AT_POSITION)
        return -EINVAL;
    if (access == (writing ? O_RDONLY : O_WRONLY))
        return -EBADF;
    if (transfer->length == 0)
        return 0;
    if (client_is_demoted(description->file))
        return -ERR_DEMOTED;

    const unsigned weight = client_timing_weight(transfer->length);
    const double start = weight ? seconds_now() : 0;
    const long result = writing ? write_pieces(description, transfer) : read_pieces(description, transfer);
    if (weight)
        client_count_blocked(description->client, seconds_now() - start, weight);
    return result;
}

/* What the kernel would refuse is left to it. */
static long move(struct description *description, const void *bytes, size_t length, int64_t offset,
                 bool writing)
{
    struct piece piece = {.length = length, .memory = (char *)bytes, .count = 1};

    if ((!bytes && length > 0) || length > SSIZE_MAX)
        return -ERR_DEMOTED;
    return move_pieces(description, &(struct transfer){&piece, 1, length, offset}, writing);
}

static long move_vector(struct description *description, const struct iovec *parts, int count, int64_t offset,
                        bool writing)
{
    struct piece few[FEW_PIECES];
    long result = 0;

    if (count < 0 || count > IOV_MAX || (!parts && count > 0))
        return -ERR_DEMOTED;
    struct transfer transfer = {count <= FEW_PIECES ? few : malloc((size_t)count * sizeof *few), 0, 0,
                                offset};
    if (!transfer.pieces)
        return -ENOMEM;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        if (part->iov_len == 0)
            continue;
        transfer.pieces[transfer.count++] =
            (struct piece){.length = part->iov_len, .memory = part->iov_base, .count = 1};
        transfer.length += part->iov_len;
        if (!part->iov_base || part->iov_len > SSIZE_MAX || transfer.length > SSIZE_MAX)
            result = -ERR_DEMOTED;
    }
    result = result ? result : move_pieces(description, &transfer, writing);
    if (transfer.pieces != few)
        free(transfer.pieces);
    return result;
}

/* This serves `preadv2` and `pwritev2`, for which an offset of -1 is the position. Any flag leaves the call
 * to the kernel. */
static long move_flagged(struct description *description, const struct iovec *parts, int count,
                         int64_t offset, int flags, bool writing)
{
    return flags ? -ERR_DEMOTED
                 : move_vector(description, parts, count, offset == -1 ? AT_POSITION : offset, writing);
}

/* While the disk may be behind, all of the file counts as data. */
static long seek_sparsely(struct description *description, int64_t offset, int whence)
{
    uint64_t size;
    const int error = client_size(description->file, &size);

    if (error)
        return error;
    if (!client_is_marked(description->file))
        return result_of(NEXT(lseek)(client_descriptor(description->file), offset, whence));
    return (uint64_t)offset >= size ? -ENXIO : whence == SEEK_DATA ? offset : (long)size;
}

static long find_target(struct description *description, uint64_t base, int64_t offset, int whence)
{
    int64_t target;

    if (whence == SEEK_DATA || whence == SEEK_HOLE)
        return seek_sparsely(description, offset, whence);
    const int error = whence == SEEK_END ? client_size(description->file, &base) : 0;
    if (error)
        return error;
    if (whence < 0 || whence > SEEK_END ||
        __builtin_add_overflow(whence == SEEK_SET ? 0 : (int64_t)base, offset, &target) || target < 0)
        return -EINVAL;
    if (target <= SURELY_FITS || offset == 0)
        return target;
    const int real = description_file(description);
    return real < 0 ? real : result_of(NEXT(lseek)(real, target, SEEK_SET));
}

static long seek(struct description *description, int64_t offset, int whence)
{
    uint64_t position = description->position;
    long target;

    do
        target = position & POSITION_GONE ? -ERR_DEMOTED : find_target(description, position, offset, whence);
    while (target >= 0 &&
           !atomic_compare_exchange_strong(&description->position, &position, (uint64_t)target));
    return target;
}

/* Turns every negative offset into -1, so that none that a program gives is taken for AT_POSITION. */
static int64_t given(int64_t offset)
{
    return offset < 0 ? -1 : offset;
}

EXPORTED ssize_t read(int fd, void *bytes, size_t length)
{
    SERVE_OR_CANCEL(fd, move(description, bytes, length, AT_POSITION, false));
    return NEXT(read)(fd, bytes, length);
}

EXPORTED ssize_t write(int fd, const void *bytes, size_t length)
{
    SERVE_OR_CANCEL(fd, move(description, bytes, length, AT_POSITION, true));
    return NEXT(write)(fd, bytes, length);
}

EXPORTED ssize_t readv(int fd, const struct iovec *parts, int count)
{
    SERVE_OR_CANCEL(fd, move_vector(description, parts, count, AT_POSITION, false));
    return NEXT(readv)(fd, parts, count);
}

EXPORTED ssize_t writev(int fd, const struct iovec *parts, int count)
{
    SERVE_OR_CANCEL(fd, move_vector(description, parts, count, AT_POSITION, true));
    return NEXT(writev)(fd, parts, count);
}

/* _FORTIFY_SOURCE turns a read into this. A read that would overflow its buffer is left to libc, which
 * reports it. */
ssize_t __read_chk(int fd, void *bytes, size_t length, size_t room);
EXPORTED ssize_t __read_chk(int fd, void *bytes, size_t length, size_t room)
{
    SERVE_OR_CANCEL(length <= room ? fd : -1, move(description, bytes, length, AT_POSITION, false));
    return NEXT(__read_chk)(fd, bytes, length, room);
}

#define DEFINE_POSITIONED_CALLS(bits)                                                                        \
    EXPORTED ssize_t pread##bits(int fd, void *bytes, size_t length, off##bits##_t offset)                   \
    {                                                                                                        \
        SERVE_OR_CANCEL(fd, move(description, bytes, length, given(offset), false));                         \
        return NEXT(pread##bits)(fd, bytes, length, offset);                                                 \
    }                                                                                                        \
    ssize_t __pread##bits##_chk(int fd, void *bytes, size_t length, off##bits##_t offset, size_t room);      \
    EXPORTED ssize_t __pread##bits##_chk(int fd, void *bytes, size_t length, off##bits##_t offset,           \
                                         size_t room)                                                        \
    {                                                                                                        \
        SERVE_OR_CANCEL(length <= room ? fd : -1, move(description, bytes, length, given(offset), false));   \
        return NEXT(__pread##bits##_chk)(fd, bytes, length, offset, room);                                   \
    }                                                                                                        \
    EXPORTED ssize_t pwrite##bits(int fd, const void *bytes, size_t length, off##bits##_t offset)            \
    {                                                                                                        \
        SERVE_OR_CANCEL(fd, move(description, bytes, length, given(offset), true));                          \
        return NEXT(pwrite##bits)(fd, bytes, length, offset);                                                \
    }                                                                                                        \
    EXPORTED off##bits##_t lseek##bits(int fd, off##bits##_t offset, int whence)                             \
    {                                                                                                        \
        SERVE(fd, seek(description, offset, whence));                                                        \
        return NEXT(lseek##bits)(fd, offset, whence);                                                        \
    }

DEFINE_POSITIONED_CALLS()
DEFINE_POSITIONED_CALLS(64)

#define DEFINE_VECTOR_CALLS(name, flagged, offset_type, writing)                                             \
    EXPORTED ssize_t name(int fd, const struct iovec *parts, int count, offset_type offset)                  \
    {                                                                                                        \
        SERVE_OR_CANCEL(fd, move_vector(description, parts, count, given(offset), writing));                 \
        return NEXT(name)(fd, parts, count, offset);                                                         \
    }                                                                                                        \
    EXPORTED ssize_t flagged(int fd, const struct iovec *parts, int count, offset_type offset, int flags)    \
    {                                                                                                        \
        SERVE_OR_CANCEL(fd, offset < -1 ? -EINVAL                                                            \
                                        : move_flagged(description, parts, count, offset, flags, writing));  \
        return NEXT(flagged)(fd, parts, count, offset, flags);                                               \
    }

DEFINE_VECTOR_CALLS(preadv, preadv2, off_t, false)
DEFINE_VECTOR_CALLS(preadv64, preadv64v2, off64_t, false)
DEFINE_VECTOR_CALLS(pwritev, pwritev2, off_t, true)
DEFINE_VECTOR_CALLS(pwritev64, pwritev64v2, off64_t, true)
