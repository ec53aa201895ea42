/* Reads and writes that go on after a signal or a short count. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

/* The bytes read, fewer than `length` only at the end of the file, or -errno. */
static inline int64_t read_fully(int fd, void *into, uint64_t length, uint64_t offset)
{
    uint64_t done = 0;

    while (done < length) {
        ssize_t got = pread(fd, (char *)into + done, length - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -errno;
        done += got > 0 ? (uint64_t)got : 0;
    }
    return (int64_t)done;
}

static inline int write_fully(int fd, const void *from, uint64_t length, uint64_t offset)
{
    for (uint64_t done = 0; done < length;) {
        ssize_t put = pwrite(fd, (const char *)from + done, length - done, (off_t)(offset + done));
        if (put == 0)
            return -EIO;
        if (put < 0 && errno != EINTR)
            return -errno;
        done += put > 0 ? (uint64_t)put : 0;
    }
    return 0;
}
