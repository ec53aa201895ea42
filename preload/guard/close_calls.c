/* These calls close descriptors. They release captured ones, report those that the summary of a run watches,
 * and never close hidden ones. */
#include "preload/interpose.h"

#include "preload/bypassed.h"
#include "preload/capture/description.h"
#include "preload/capture/streams.h"
#include "preload/machine.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#ifndef CLOSE_RANGE_CLOEXEC
#define CLOSE_RANGE_CLOEXEC 4
#endif

EXPORTED int close(int fd)
{
    if (table_is_hidden(fd))
        return fail_with(-EBADF);
    struct description *description = descriptor_detach(fd, true);
    if (!description) {
        bypassed_before_close(fd);
        return NEXT(close)(fd);
    }
    const int error = description_drop(description);
    return error ? fail_with(error) : 0;
}

/* Closes, one by one, the descriptors from `first` to `last` that the table may know. Returns the first
 * number that it has not dealt with. */
static unsigned close_known(unsigned first, unsigned last)
{
    const int saved = errno;
    const unsigned end = table_end() > 0 && table_is_ours() ? (unsigned)table_end() : 0;

    for (; first < end && first <= last; first++)
        close((int)first);
    errno = saved;
    return first;
}

EXPORTED int close_range(unsigned first, unsigned last, int flags)
{
    const unsigned rest = first > last || flags & CLOSE_RANGE_CLOEXEC ? first : close_known(first, last);

    return rest > last && first <= last ? 0 : (int)kernel_call(SYS_close_range, rest, last, flags, 0, 0, 0);
}

#if __GLIBC_PREREQ(2, 34)
EXPORTED void closefrom(int first)
{
    NEXT(closefrom)((int)close_known(first < 0 ? 0 : (unsigned)first, INT_MAX));
}
#endif

/* A stream of libc's own closes its descriptor without calling our `close`. That descriptor may be a demoted
 * one, which is still in the table. */
EXPORTED int fclose(FILE *stream)
{
    const int fd = stream_is_captured(stream) ? -1 : stream->_fileno;
    struct description *description = descriptor_detach(fd, false);

    bypassed_before_close(fd);
    const int result = NEXT(fclose)(stream);
    description_drop(description);
    return result;
}
