/* A cached file's modification time: that of its last write, or the one that a program has set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NANOSECONDS 1000000000

/* Zeros say that the disk's time stands. */
struct file_time {
    int64_t changed_ns; /* When it got this value. The later change wins. */
    int64_t mtime_ns;
};

static inline struct file_time file_time_later(struct file_time a, struct file_time b)
{
    return b.changed_ns > a.changed_ns ? b : a;
}

static inline int64_t time_to_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec);
}

static inline struct timespec time_from_ns(int64_t ns)
{
    const int64_t rest = (ns % NANOSECONDS + NANOSECONDS) % NANOSECONDS;

    return (struct timespec){(time_t)((ns - rest) / NANOSECONDS), (long)rest};
}

/* Whether a file system seems to keep only whole seconds, given a change time that it has set. */
static inline bool disk_keeps_whole_seconds(int64_t ctime_ns)
{
    return ctime_ns % NANOSECONDS == 0;
}

/* Reads the clock that the kernel takes files' times from, which needs no system call. */
static inline int64_t file_clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return time_to_ns(now);
}

/* Turns the times of `utimes` into those of `utimensat`. NULL stays NULL, and an invalid time stays invalid.
 */
static inline const struct timespec *times_widen(const struct timeval *given, struct timespec times[2])
{
    for (int i = 0; given && i < 2; i++)
        times[i] = (struct timespec){given[i].tv_sec, given[i].tv_usec < 1000000 && given[i].tv_usec >= 0
                                                          ? given[i].tv_usec * 1000
                                                          : -1};
    return given ? times : NULL;
}

#define TIMES_WIDENED(given) times_widen(given, (struct timespec[2]){0})
