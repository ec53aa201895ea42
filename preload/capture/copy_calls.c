/* These calls copy from one descriptor to another. GROMACS keeps its previous checkpoint in this way, and
 * `cp` uses them. A copy into a captured file, or out of a draft, is served by reading and writing. Any other
 * is the kernel's. */
#include "preload/interpose.h"

#include "common/range.h"
#include "preload/capture/service.h"
#include "preload/machine.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PIECE_BYTES (256 << 10)
#define MOST_BYTES 0x7ffff000 /* The kernel copies no more in one call either. */

struct end {
    int fd;
    off64_t *offset; /* If this is NULL, the descriptor's position is used. */
};

/* This bypasses our `syscall`, which would demote the file. A draft goes through `fstat`, since only
 * libunivistor-defer.so can describe it. */
static long identify(int fd, struct stat *status)
{
    return descriptor_is_draft(fd) ? fstat(fd, status) : kernel_call(SYS_fstat, fd, (long)status, 0, 0, 0, 0);
}

/* What the kernel might refuse is left to it. */
static bool can_serve(struct end from, struct end to, size_t length)
{
    struct stat source = {0};
    struct stat target = {0};

    return (descriptor_is_served(to.fd) || descriptor_is_draft(from.fd)) && length <= SSIZE_MAX &&
           (!from.offset || *from.offset >= 0) && (!to.offset || *to.offset >= 0) &&
           (fcntl(to.fd, F_GETFL) & (O_APPEND | O_DIRECT)) == 0 &&
           (fcntl(to.fd, F_GETFL) & O_ACCMODE) != O_RDONLY && (fcntl(from.fd, F_GETFL) & O_DIRECT) == 0 &&
           identify(from.fd, &source) == 0 && identify(to.fd, &target) == 0 && S_ISREG(source.st_mode) &&
           S_ISREG(target.st_mode) && (source.st_dev != target.st_dev || source.st_ino != target.st_ino);
}

static ssize_t copy_piece(int from, off64_t offset, struct end to, char *buffer, size_t length)
{
    const ssize_t got = pread64(from, buffer, length, offset);

    if (got <= 0)
        return got;
    const ssize_t put =
        to.offset ? pwrite64(to.fd, buffer, (size_t)got, *to.offset) : write(to.fd, buffer, (size_t)got);
    if (put > 0 && to.offset)
        *to.offset += put;
    return put;
}

static ssize_t copy_through_memory(struct end from, struct end to, size_t length)
{
    const off64_t start = from.offset ? *from.offset : lseek64(from.fd, 0, SEEK_CUR);
    char *buffer = start < 0 ? NULL : malloc(PIECE_BYTES);
    ssize_t done = 0;
    ssize_t last;
    int cancel_state;

    if (!buffer)
        return -1;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    do {
        last = copy_piece(from.fd, start + done, to, buffer, min_u64(length - (size_t)done, PIECE_BYTES));
        done += last > 0 ? last : 0;
    } while (last > 0 && (size_t)done < length);
    const int error = errno;
    pthread_setcancelstate(cancel_state, NULL);
    free(buffer);
    if (from.offset)
        *from.offset += done;
    else
        lseek64(from.fd, start + done, SEEK_SET);
    errno = error;
    return done > 0 ? done : last;
}

static long copy(struct end from, struct end to, size_t length, unsigned flags, const char *call)
{
    if (flags == 0 && can_serve(from, to, length))
        return copy_through_memory(from, to, min_u64(length, MOST_BYTES));
    return demote(from.fd, call) && demote(to.fd, call) ? PASSED : -1;
}

EXPORTED ssize_t copy_file_range(int from, off64_t *from_at, int to, off64_t *to_at, size_t length,
                                 unsigned flags)
{
    const long result = copy((struct end){from, from_at}, (struct end){to, to_at}, length, flags, __func__);

    return result == PASSED ? NEXT(copy_file_range)(from, from_at, to, to_at, length, flags) : result;
}

#define DEFINE_SENDFILE(bits)                                                                                \
    EXPORTED ssize_t sendfile##bits(int to, int from, off##bits##_t *at, size_t length)                      \
    {                                                                                                        \
        const long result = copy((struct end){from, at}, (struct end){to, NULL}, length, 0, "sendfile");     \
        return result == PASSED ? NEXT(sendfile##bits)(to, from, at, length) : result;                       \
    }

DEFINE_SENDFILE()
DEFINE_SENDFILE(64)
