/* The size and the time of a file that is behind are the cache's to tell and to change.
 *
 * fstat describes what its descriptor can read, so that is the disk unless the descriptor is captured. A
 * larger size would have tar pad the file with zeros, and mmap end in SIGBUS. */
#include "preload/interpose.h"

#include "client/workflow.h"
#include "common/file_key.h"
#include "common/file_time.h"
#include "common/log.h"
#include "common/range.h"
#include "preload/capture/file_calls.h"
#include "preload/guard/sniff.h"
#include "preload/guard/visit.h"

#include <fcntl.h>
#include <unistd.h>

#define BLOCK_BYTES 512

struct true_size {
    bool known;
    bool is_outdated; /* The path has come to mean another file. */
    uint64_t inode;   /* 0 for a descriptor, which cannot come to mean another file. */
    uint64_t bytes;
    bool has_time;
    struct timespec mtime;
    int64_t ctime_ns; /* This is 0 if the disk's ctime is to be shown. */
};

/* This must come before the real call. Otherwise a flush that ended between the two would leave the program
 * with a short size, and no mark to show that it is short. */
static int ask_size(int folder, const char *path, int flags, struct true_size *size)
{
    struct place place = {folder, path, !(flags & AT_SYMLINK_NOFOLLOW)};
    struct visit visit;
    struct subject subject;
    struct cached_file state = {0};
    int error = 0;

    *size = (struct true_size){0};
    const long served =
        table_peek(folder) ? capture_status(folder, path, flags, &state, &size->ctime_ns) : PASSED;
    if (served != PASSED) {
        *size = (struct true_size){
            state.marked, false, 0, state.size, state.has_time, time_from_ns(state.mtime_ns), size->ctime_ns};
        return served ? -errno : 0;
    }
    if (probe_for_status(place) != FOUND_SUSPECT || !visit_begin(&visit))
        return 0;
    subject_find(&visit, place, &subject);
    /* A file that another instance holds keeps its size on disk: if stat failed, nobody could list or delete
     * it. */
    if (subject.holder == HELD_BY_US)
        error = subject_act(&visit, &subject, path, FILE_QUERY, 0, &state);
    *size = (struct true_size){state.known && state.marked,
                               subject.holder == HELD_BY_US && !state.marked &&
                                   subject_is_outdated(&subject, place),
                               subject.status.st_ino,
                               state.size,
                               state.has_time,
                               time_from_ns(state.mtime_ns),
                               0};
    subject_close(&subject);
    visit_end(&visit);
    return error;
}

/* Whether the real call has found another file than `ask_size` did. If that found no marked one, only an
 * empty file is worth a second look. `before` is the inode of the last try. */
static bool is_in_doubt(const char *path, const struct true_size *size, uint64_t inode, uint64_t *before,
                        bool is_empty)
{
    const bool is_other = size->inode != inode && inode != *before && (size->known || is_empty);

    *before = inode;
    return path && *path && (size->is_outdated || is_other);
}

#define SET_TIME(field, time)                                                                                \
    ((field).tv_sec = (time).tv_sec, (field).tv_nsec = (__typeof__((field).tv_nsec))(time).tv_nsec)

/* `prefix` begins the names of the status's fields, and `e` ends those of its times: `st_mtim`, but
 * `stx_mtime`. The count of blocks grows with the size, or tar --sparse would take the file for one hole and
 * never open it. */
#define WITH_TRUE_SIZE(folder, path, flags, call, prefix, e)                                                 \
    struct true_size size;                                                                                   \
    uint64_t before = 0;                                                                                     \
    int result;                                                                                              \
    do {                                                                                                     \
        const int error = ask_size(folder, path, flags, &size);                                              \
        if (error)                                                                                           \
            return fail_with(error);                                                                         \
        result = (call);                                                                                     \
    } while (result == 0 && is_in_doubt(path, &size, status->prefix##ino, &before,                           \
                                        S_ISREG(status->prefix##mode) && status->prefix##size == 0));        \
    if (result == 0 && size.known && (size.inode == 0 || status->prefix##ino == size.inode)) {               \
        status->prefix##size = (__typeof__(status->prefix##size))size.bytes;                                 \
        status->prefix##blocks =                                                                             \
            (__typeof__(status->prefix##blocks))(round_up(size.bytes, BLOCK_BYTES) / BLOCK_BYTES);           \
        if (size.has_time)                                                                                   \
            SET_TIME(status->prefix##mtim##e, size.mtime);                                                   \
    }                                                                                                        \
    if (result == 0 && size.ctime_ns)                                                                        \
        SET_TIME(status->prefix##ctim##e, time_from_ns(size.ctime_ns));                                      \
    return result

#define STAT_BODY(folder, flags, call) WITH_TRUE_SIZE(folder, path, flags, call, st_, )
#define FSTAT_BODY(call) WITH_TRUE_SIZE(fd, "", AT_EMPTY_PATH, call, st_, )

/* Programs built before glibc 2.33, such as all of conda's, call the forms with a version. Later releases
 * hide those from dlsym; on 64-bit Linux they are the plain forms under another name. */
#define NEXT_VERSIONED(old, plain, ...)                                                                      \
    (NEXT(old) ? NEXT(old)(version, __VA_ARGS__) : NEXT_PLAIN(plain)(__VA_ARGS__))
#if __GLIBC_PREREQ(2, 33)
#define NEXT_PLAIN(name) NEXT(name)
#else
#define NEXT_PLAIN(name) name
#endif

#define DEFINE_STAT_CALLS(bits)                                                                              \
    EXPORTED int stat##bits(const char *path, struct stat##bits *status)                                     \
    {                                                                                                        \
        STAT_BODY(AT_FDCWD, 0, NEXT(stat##bits)(path, status));                                              \
    }                                                                                                        \
    EXPORTED int fstat##bits(int fd, struct stat##bits *status)                                              \
    {                                                                                                        \
        FSTAT_BODY(NEXT(fstat##bits)(fd, status));                                                           \
    }                                                                                                        \
    EXPORTED int lstat##bits(const char *path, struct stat##bits *status)                                    \
    {                                                                                                        \
        STAT_BODY(AT_FDCWD, AT_SYMLINK_NOFOLLOW, NEXT(lstat##bits)(path, status));                           \
    }                                                                                                        \
    EXPORTED int fstatat##bits(int folder, const char *path, struct stat##bits *status, int flags)           \
    {                                                                                                        \
        STAT_BODY(folder, flags, NEXT(fstatat##bits)(folder, path, status, flags));                          \
    }

#define DEFINE_VERSIONED_STAT_CALLS(bits)                                                                    \
    int __xstat##bits(int version, const char *path, struct stat##bits *status);                             \
    int __lxstat##bits(int version, const char *path, struct stat##bits *status);                            \
    int __fxstatat##bits(int version, int folder, const char *path, struct stat##bits *status, int flags);   \
    int __fxstat##bits(int version, int fd, struct stat##bits *status);                                      \
    EXPORTED int __fxstat##bits(int version, int fd, struct stat##bits *status)                              \
    {                                                                                                        \
        FSTAT_BODY(NEXT_VERSIONED(__fxstat##bits, fstat##bits, fd, status));                                 \
    }                                                                                                        \
    EXPORTED int __xstat##bits(int version, const char *path, struct stat##bits *status)                     \
    {                                                                                                        \
        STAT_BODY(AT_FDCWD, 0, NEXT_VERSIONED(__xstat##bits, stat##bits, path, status));                     \
    }                                                                                                        \
    EXPORTED int __lxstat##bits(int version, const char *path, struct stat##bits *status)                    \
    {                                                                                                        \
        STAT_BODY(AT_FDCWD, AT_SYMLINK_NOFOLLOW, NEXT_VERSIONED(__lxstat##bits, lstat##bits, path, status)); \
    }                                                                                                        \
    EXPORTED int __fxstatat##bits(int version, int folder, const char *path, struct stat##bits *status,      \
                                  int flags)                                                                 \
    {                                                                                                        \
        STAT_BODY(folder, flags,                                                                             \
                  NEXT_VERSIONED(__fxstatat##bits, fstatat##bits, folder, path, status, flags));             \
    }

/* Returns 1 if the cache has resized the file, 0 if that is left to the real call, or -errno. */
static int resize_in_cache(struct place place, const char *name, off64_t length, bool opened_for_writing)
{
    struct visit visit;
    struct subject subject;
    struct cached_file state = {0};
    int error = 0;

    if (length < 0 || !visit_begin(&visit))
        return 0;
    subject_find(&visit, place, &subject);
    if (subject.holder != HELD_BY_US || opened_for_writing || subject_is_writable(&visit, &subject))
        error = subject_act(&visit, &subject, name, opened_for_writing ? FILE_TRUNCATE : FILE_SHORTEN,
                            (uint64_t)length, &state);
    subject_close(&subject);
    visit_end(&visit);
    return error ? error : state.known;
}

/* A flushed checkpoint that PnetCDF empties has to stay on disk until its successor is there, so it is
 * resized as MPI-IO would do it. Only PnetCDF gets this, since another caller might go on to write through a
 * descriptor. Returns whether the file was resized. */
static bool resize_checkpoint(struct place place, off64_t length)
{
    struct visit visit;
    struct subject subject;
    struct cached_file state = {0};
    struct client_file *file;
    bool is_done = false;

    if (!place.path || length < 0 || !may_be_cached(place) || !visit_begin(&visit))
        return false;
    subject_find(&visit, place, &subject);
    if (subject.fd >= 0 && length < subject.status.st_size && is_called_by(CLOBBERER) &&
        visit_client(&visit) && client_settings(visit.client)->flush == FLUSH_ASYNC &&
        client_act(visit.client, subject.fd, FILE_QUERY, 0, &state) == 0 && state.is_version &&
        client_open(visit.client,
                    &(struct open_request){.path = place.path, .flags = OPEN_WRITE, .alone = true},
                    &file) == 0) {
        is_done = client_resize(file, (uint64_t)length, false) == 0;
        client_close(file);
    }
    subject_close(&subject);
    visit_end(&visit);
    return is_done;
}

static int resize_path(const char *path, off64_t length)
{
    struct place place = {AT_FDCWD, path, true};

    const int done = probe(place) == FOUND_SUSPECT ? resize_in_cache(place, path, length, false) : 0;

    if (done)
        return done;
    if (resize_checkpoint(place, length))
        return 1;
    visit_to_drop_copy(place);
    return 0;
}

/* PnetCDF 1.12 empties a file before it opens it. In a workflow that must wait for the file's present
 * readers, and later readers must wait for its new content. Returns as `resize_in_cache` does. */
static int claim_and_clobber(const char *path)
{
    struct file_claims claims = {0};
    struct visit visit;
    struct subject subject;
    struct cached_file state = {0};

    if (!path || !visit_begin(&visit))
        return 0;
    const struct settings *settings = preload_settings();
    if (!settings || !settings->workflow || !is_called_by(CLOBBERER) || !visit_client(&visit)) {
        visit_end(&visit);
        return 0;
    }
    int error = client_before_change(visit.client, settings, path, OUTCOME_EMPTIED, &claims);
    if (error)
        log_warning("%s", explanation(error));
    subject_find(&visit, (struct place){AT_FDCWD, path, true}, &subject);
    if (!error)
        error = subject_act(&visit, &subject, path, FILE_SHORTEN, 0, &state);
    if (!error && !state.known && NEXT(truncate)(path, 0) != 0)
        error = -errno;
    client_release_claims(visit.client, &claims, error ? OUTCOME_NOTHING : OUTCOME_EMPTIED);
    subject_close(&subject);
    visit_end(&visit);
    return error ? error : 1;
}

static int resize_descriptor(int fd, off64_t length)
{
    char link[FILE_LINK_PATH_MAX];

    if (probe_descriptor(fd) != FOUND_SUSPECT || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return 0;
    file_link_path(fd, link);
    return resize_in_cache((struct place){AT_FDCWD, link, true}, link, length, true);
}

static int resize_result(int done)
{
    return done < 0 ? fail_with(done) : 0;
}

#define DEFINE_TRUNCATE_CALLS(bits)                                                                          \
    EXPORTED int truncate##bits(const char *path, off##bits##_t length)                                      \
    {                                                                                                        \
        int done = length == 0 ? claim_and_clobber(path) : 0;                                                \
        done = done ? done : resize_path(path, length);                                                      \
        return done ? resize_result(done) : NEXT(truncate##bits)(path, length);                              \
    }                                                                                                        \
    EXPORTED int ftruncate##bits(int fd, off##bits##_t length)                                               \
    {                                                                                                        \
        const long served = capture_truncate(fd, length);                                                    \
        if (served != PASSED)                                                                                \
            return (int)served;                                                                              \
        int done = resize_descriptor(fd, length);                                                            \
        return done ? resize_result(done) : NEXT(ftruncate##bits)(fd, length);                               \
    }

#if __GLIBC_PREREQ(2, 33)
DEFINE_STAT_CALLS()
DEFINE_STAT_CALLS(64)
#endif
DEFINE_VERSIONED_STAT_CALLS()
DEFINE_VERSIONED_STAT_CALLS(64)
DEFINE_TRUNCATE_CALLS()
DEFINE_TRUNCATE_CALLS(64)

EXPORTED int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status)
{
    WITH_TRUE_SIZE(folder, path, flags, NEXT(statx)(folder, path, flags, mask | STATX_INO, status), stx_, e);
}
