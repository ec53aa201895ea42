/* The modification time of a file that is behind is the cache's to keep: on the disk, the flush would replace
 * it, or take it for another program's change. */
#include "preload/interpose.h"

#include "common/file_key.h"
#include "common/file_time.h"
#include "preload/capture/service.h"
#include "preload/guard/visit.h"

#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>
#include <utime.h>

static const struct timespec BOTH_NOW[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};

static bool is_valid(struct timespec time)
{
    return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
           (time.tv_nsec >= 0 && time.tv_nsec < NANOSECONDS && time.tv_sec > INT64_MIN / NANOSECONDS &&
            time.tv_sec < INT64_MAX / NANOSECONDS);
}

/* From Linux 6.13 on, the kernel may have given the file a finer time, which is ahead of the clock. */
static int64_t now_for(const struct stat *status)
{
    const int64_t now = file_clock_ns();
    const int64_t changed = time_to_ns(status->st_ctim);

    return changed > now ? changed : now;
}

/* If the cache takes the modification time, sets the access time too, and returns true with the call's
 * result. Another user's file is left to the real call, which knows who may do what. */
static bool set_in_cache(struct place place, const struct timespec *times, int *result)
{
    struct visit visit;
    struct subject subject;
    struct cached_file state = {0};
    char link[FILE_LINK_PATH_MAX];
    int error = 0;

    times = times ? times : BOTH_NOW;
    if (times[1].tv_nsec == UTIME_OMIT || !is_valid(times[0]) || !is_valid(times[1]) || !visit_begin(&visit))
        return false;
    subject_find(&visit, place, &subject);
    if (subject.holder == HELD_BY_US && (subject.status.st_uid == geteuid() || geteuid() == 0)) {
        const int64_t mtime_ns =
            times[1].tv_nsec == UTIME_NOW ? now_for(&subject.status) : time_to_ns(times[1]);

        subject_act(&visit, &subject, place.path, FILE_SET_TIME, (uint64_t)mtime_ns, &state);
    }
    if (state.marked) {
        file_link_path(subject.fd, link);
        if (NEXT(utimensat)(AT_FDCWD, link, (struct timespec[2]){times[0], {.tv_nsec = UTIME_OMIT}}, 0) != 0)
            error = -errno;
    }
    subject_close(&subject);
    visit_end(&visit);
    *result = error ? fail_with(error) : 0;
    return state.marked;
}

static bool set_by_path(struct place place, const struct timespec *times, int *result)
{
    return probe(place) == FOUND_SUSPECT && set_in_cache(place, times, result);
}

static bool set_by_descriptor(int fd, const struct timespec *times, int *result)
{
    char link[FILE_LINK_PATH_MAX];

    if (probe_descriptor(fd) != FOUND_SUSPECT)
        return false;
    file_link_path(fd, link);
    return set_in_cache((struct place){AT_FDCWD, link, true}, times, result);
}

#define SETTING(is_done, call)                                                                               \
    int result;                                                                                              \
    return (is_done) ? result : (call)

EXPORTED int utimensat(int folder, const char *path, const struct timespec times[2], int flags)
{
    SETTING(set_by_path((struct place){folder, path, !(flags & AT_SYMLINK_NOFOLLOW)}, times, &result),
            NEXT(utimensat)(folder, path, times, flags));
}

static int set_on_real_file(int fd, const struct timespec times[2])
{
    SETTING(set_by_descriptor(fd, times, &result), NEXT(futimens)(fd, times));
}

EXPORTED int futimens(int fd, const struct timespec times[2])
{
    SERVE_BY_REAL_FILE(fd, set_on_real_file(real, times));
    return set_on_real_file(fd, times);
}

EXPORTED int utimes(const char *path, const struct timeval times[2])
{
    SETTING(set_by_path((struct place){AT_FDCWD, path, true}, TIMES_WIDENED(times), &result),
            NEXT(utimes)(path, times));
}

EXPORTED int lutimes(const char *path, const struct timeval times[2])
{
    SETTING(set_by_path((struct place){AT_FDCWD, path, false}, TIMES_WIDENED(times), &result),
            NEXT(lutimes)(path, times));
}

EXPORTED int futimes(int fd, const struct timeval times[2])
{
    SERVE_BY_REAL_FILE(fd, set_on_real_file(real, TIMES_WIDENED(times)));
    SETTING(set_by_descriptor(fd, TIMES_WIDENED(times), &result), NEXT(futimes)(fd, times));
}

EXPORTED int futimesat(int folder, const char *path, const struct timeval times[2])
{
    SERVE_BY_REAL_FILE(path ? -1 : folder, set_on_real_file(real, TIMES_WIDENED(times)));
    SETTING(path ? set_by_path((struct place){folder, path, true}, TIMES_WIDENED(times), &result)
                 : set_by_descriptor(folder, TIMES_WIDENED(times), &result),
            NEXT(futimesat)(folder, path, times));
}

EXPORTED int utime(const char *path, const struct utimbuf *given)
{
    const struct timespec times[2] = {{.tv_sec = given ? given->actime : 0},
                                      {.tv_sec = given ? given->modtime : 0}};

    SETTING(set_by_path((struct place){AT_FDCWD, path, true}, given ? times : NULL, &result),
            NEXT(utime)(path, given));
}
