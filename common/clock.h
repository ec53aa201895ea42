#pragma once

#include <errno.h>
#include <time.h>

/* Reads a clock that never goes back. */
static inline double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline void sleep_seconds(double seconds)
{
    time_t whole = (time_t)seconds;
    struct timespec left = {whole, (long)((seconds - (double)whole) * 1e9)};

    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

/* Gives a deadline for the timed waits of threads, which go by the time of day. */
static inline struct timespec deadline_in(double seconds)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    const double later = (double)now.tv_nsec * 1e-9 + seconds;
    return (struct timespec){now.tv_sec + (time_t)later, (long)((later - (double)(time_t)later) * 1e9)};
}
