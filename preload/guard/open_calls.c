/* Opening a file that has unflushed bytes waits until they are on disk, unless the open is captured. */
#include "preload/interpose.h"

#include "common/abandoned.h"
#include "common/file_system.h"
#include "preload/bypassed.h"
#include "preload/capture/description.h"
#include "preload/capture/opening.h"
#include "preload/capture/streams.h"
#include "preload/guard/sniff.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* PROCEED and OPEN_ANEW are neither a descriptor nor a -errno. Both let the real call go ahead. */
#define PROCEED (-4096)
#define MOST_TRIES 100000 /* A path could lead to another file at every look, as one in /proc may. */
#define OPEN_ANEW (-4097) /* A descriptor that was opened earlier may be of another file. */

/* _FORTIFY_SOURCE turns an open that passes no permissions into one of these. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int folder, const char *path, int flags);
int __openat64_2(int folder, const char *path, int flags);

static bool reaches_old_bytes(int flags)
{
    return !(flags & (O_PATH | O_DIRECTORY)) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
}

/* A truncation discards the file's bytes, so it also removes a flaw, or the mark of an abandoned run, which
 * nothing else would take off. */
static void unmark_for_truncation(struct visit *visit, struct subject *subject)
{
    const struct settings *settings = preload_settings();
    const bool is_lost = subject->holder == HELD_BY_OTHERS && settings &&
                         run_is_abandoned(settings->state_dir, subject->mark.run);

    if (subject->mark.run != 0 && (is_lost || subject->holder == HELD_BY_NOBODY) &&
        subject_is_writable(visit, subject) && mark_remove(subject->fd, NULL) == 0)
        subject->holder = HELD_BY_NOBODY;
}

static int bring_up_to_date(struct visit *visit, struct subject *subject, const char *path, int flags)
{
    if ((flags & O_ACCMODE) == O_RDONLY && !(flags & O_TRUNC))
        return subject_act(visit, subject, path, FILE_FLUSH, 0, NULL);
    if (subject->holder == HELD_BY_US && !subject_is_writable(visit, subject))
        return 0; /* The open is about to fail. */

    if (flags & O_TRUNC)
        unmark_for_truncation(visit, subject);
    if (subject->fd >= 0 && subject->holder == HELD_BY_NOBODY)
        subject_drop_copy(visit, subject);

    /* Bytes that are about to be cut off need no flush. */
    int error = flags & O_TRUNC ? subject_act(visit, subject, path, FILE_TRUNCATE, 0, NULL) : 0;
    return error ? error : subject_act(visit, subject, path, FILE_RELEASE, 0, NULL);
}

/* The cache drops the bytes of a file that loses its name, even if somebody waits for them. */
static bool is_replaced(struct place place, int opened)
{
    const int saved = errno;
    const bool is_so = opened >= 0 && !path_leads_to(place.folder, place.path,
                                                     place.follow ? 0 : AT_SYMLINK_NOFOLLOW, opened);

    errno = saved;
    return is_so;
}

/* `opened` is a descriptor that the program is to get if all is well, or -1. */
static int prepare_suspect(struct place place, int flags, bool may_sniff, int opened)
{
    struct visit visit;
    struct subject subject;
    int result = -ENOTSUP;

    if (!visit_begin(&visit))
        return PROCEED;
    subject_find(&visit, place, &subject);
    if (may_sniff)
        result = sniff_open(&visit, place.path, &subject);
    const bool was_stale = subject.was_stale;
    if (result == -ENOTSUP) {
        if (may_sniff) { /* The sniff may have waited for the file to appear. */
            subject_close(&subject);
            subject_find(&visit, place, &subject);
        }
        int error = bring_up_to_date(&visit, &subject, place.path, flags);
        result = error ? error : was_stale || is_replaced(place, opened) ? OPEN_ANEW : PROCEED;
    }
    subject_close(&subject);
    visit_end(&visit);
    return result;
}

static bool goes_ahead(int result)
{
    return result == PROCEED || result == OPEN_ANEW;
}

/* Returns PROCEED or OPEN_ANEW, or else what the open is to return: a sniff's descriptor, or -1 with errno
 * set. */
static int prepare(int folder, const char *path, int flags, mode_t permissions, bool may_sniff, int opened)
{
    if (!reaches_old_bytes(flags))
        return PROCEED;

    struct place place = {folder, path, !(flags & O_NOFOLLOW)};
    enum finding finding = probe(place);
    if (finding == FOUND_PLAIN && (flags & O_ACCMODE) != O_RDONLY)
        visit_to_drop_copy(place);
    may_sniff &= flags == O_RDONLY;
    if (finding != FOUND_SUSPECT && !(may_sniff && permissions == SNIFF_PERMISSIONS))
        return is_replaced(place, opened) ? OPEN_ANEW : PROCEED;
    int result = prepare_suspect(place, flags, may_sniff, opened);
    return result < 0 && !goes_ahead(result) ? fail_with(result) : result;
}

/* A look at a file is far cheaper by descriptor than by path, so the open goes first where it changes
 * nothing. On Lustre an open for writing would fix the default layout. */
static bool may_open_first(int flags, mode_t permissions)
{
    if (flags & O_TRUNC || !reaches_old_bytes(flags))
        return false;
    return (flags & O_ACCMODE) == O_RDONLY ? permissions != SNIFF_PERMISSIONS : !node_has_lustre();
}

/* Returns as `prepare` does. */
static int review(int fd, int folder, const char *path, int flags, bool may_sniff)
{
    if (fd < 0 || (probe_descriptor(fd) == FOUND_PLAIN &&
                   ((flags & O_ACCMODE) == O_RDONLY || !descriptor_may_be_cached(fd))))
        return PROCEED;
    return prepare(folder, path, flags, 0, may_sniff, fd);
}

static int review_open(int fd, int folder, const char *path, int flags, bool may_sniff)
{
    const int result = review(fd, folder, path, flags, may_sniff);

    if (result == PROCEED)
        return fd;
    int saved = errno;
    close(fd);
    errno = saved;
    return result;
}

/* Follows an open that was not captured. `verdict` is what `capture_open` said of it. */
static int note_plain(int fd, int flags, int verdict)
{
    /* The program has closed the last descriptor of this number in some way that we did not see. */
    description_drop(descriptor_detach(fd, false));
    if (verdict == DECLINED)
        capture_note_declined(fd);
    bypassed_watch(fd, flags);
    return fd;
}

static bool is_plain(int verdict)
{
    return verdict == NOT_CAPTURED || verdict == DECLINED;
}

#define OPENING(folder, flags, permissions, may_sniff, call)                                                 \
    const int verdict = capture_open(folder, path, flags, permissions, true);                                \
    if (!is_plain(verdict))                                                                                  \
        return verdict;                                                                                      \
    int result = PROCEED;                                                                                    \
    if (!may_open_first(flags, permissions))                                                                 \
        result = prepare(folder, path, flags, permissions, may_sniff, -1);                                   \
    for (int tries = 0; may_open_first(flags, permissions) && goes_ahead(result) && tries < MOST_TRIES;      \
         tries++)                                                                                            \
        result = review_open(call, folder, path, flags, may_sniff);                                          \
    return note_plain(goes_ahead(result) ? (call) : result, flags, verdict)

/* A character set in the mode makes the stream a wide one. */
static FILE *open_stream(const char *path, const char *mode, __typeof__(&fopen) plain_open)
{
    const int flags = stream_flags(mode);

    if (flags < 0)
        return plain_open(path, mode);
    const int verdict = capture_open(AT_FDCWD, path, flags, DEFFILEMODE, !strchr(mode, ','));
    if (!is_plain(verdict))
        return verdict < 0 ? NULL : stream_for_new(verdict, flags);
    const bool opens_first =
        !(flags & O_APPEND) && may_open_first(flags, 0); /* libc looks for the end at once. */
    int result = opens_first ? PROCEED : prepare(AT_FDCWD, path, flags, 0, false, -1);
    for (int tries = 1; goes_ahead(result); tries++) {
        FILE *stream = plain_open(path, mode);

        if (!stream)
            return NULL;
        result = opens_first && tries < MOST_TRIES ? review(fileno(stream), AT_FDCWD, path, flags, false)
                                                   : PROCEED;
        if (result == PROCEED) {
            note_plain(fileno(stream), flags, verdict);
            return stream;
        }
        const int saved = errno;
        fclose(stream);
        errno = saved;
    }
    return NULL;
}

/* A `freopen` that fails must still close the stream's old file, so a refused one reopens an empty path. */
static FILE *reopen_stream(const char *path, const char *mode, FILE *stream,
                           __typeof__(&freopen) plain_reopen)
{
    const int flags = stream_flags(mode);
    const int verdict = flags < 0 ? NOT_CAPTURED : capture_open(AT_FDCWD, path, flags, DEFFILEMODE, false);

    stream_demote(stream, "freopen");
    bypassed_before_close(stream->_fileno);
    struct description *old = descriptor_detach(stream->_fileno, false);
    if (flags < 0 || goes_ahead(prepare(AT_FDCWD, path, flags, 0, false, -1))) {
        stream = plain_reopen(path, mode, stream);
    } else {
        const int error = errno;
        stream = plain_reopen("", "r", stream);
        errno = error;
    }
    description_drop(old);
    if (stream)
        note_plain(fileno(stream), flags, verdict);
    return stream;
}

/* libc has made the file, and its name decides whether it is opened anew. */
static int reopen_temporary(int fd, const char *path, int more_flags)
{
    const int flags = (more_flags & ~(O_ACCMODE | O_CREAT | O_EXCL)) | O_RDWR;

    if (fd < 0 || capture_open(AT_FDCWD, path, flags, 0, false) == NOT_CAPTURED)
        return note_plain(fd, flags, NOT_CAPTURED);
    close(fd);
    return open(path, flags);
}

/* The child's open is made inside libc, where we cannot capture it. So a file that would be captured is
 * demoted now. */
EXPORTED int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int fd, const char *path,
                                              int flags, mode_t permissions)
{
    const int saved = errno;
    const int file = capture_open(AT_FDCWD, path, flags, permissions, false) == DECLINED
                         ? NEXT(open)(path, O_PATH | O_CLOEXEC)
                         : -1;

    capture_note_declined(file);
    if (file >= 0)
        close(file);
    errno = saved;
    return NEXT(posix_spawn_file_actions_addopen)(actions, fd, path, flags, permissions);
}

/* Each of these has a twin whose name has "64" in it. */
#define DEFINE_OPEN_CALLS(bits)                                                                              \
    EXPORTED int open##bits(const char *path, int flags, ...)                                                \
    {                                                                                                        \
        mode_t permissions = ARGUMENT_AFTER(flags, mode_t);                                                  \
        OPENING(AT_FDCWD, flags, permissions, true, NEXT(open##bits)(path, flags, permissions));             \
    }                                                                                                        \
    EXPORTED int __open##bits##_2(const char *path, int flags)                                               \
    {                                                                                                        \
        OPENING(AT_FDCWD, flags, 0, true, NEXT(__open##bits##_2)(path, flags));                              \
    }                                                                                                        \
    EXPORTED int openat##bits(int folder, const char *path, int flags, ...)                                  \
    {                                                                                                        \
        mode_t permissions = ARGUMENT_AFTER(flags, mode_t);                                                  \
        OPENING(folder, flags, permissions, false, NEXT(openat##bits)(folder, path, flags, permissions));    \
    }                                                                                                        \
    EXPORTED int __openat##bits##_2(int folder, const char *path, int flags)                                 \
    {                                                                                                        \
        OPENING(folder, flags, 0, false, NEXT(__openat##bits##_2)(folder, path, flags));                     \
    }                                                                                                        \
    EXPORTED int creat##bits(const char *path, mode_t permissions)                                           \
    {                                                                                                        \
        OPENING(AT_FDCWD, O_WRONLY | O_CREAT | O_TRUNC, permissions, false,                                  \
                NEXT(creat##bits)(path, permissions));                                                       \
    }                                                                                                        \
    EXPORTED FILE *fopen##bits(const char *path, const char *mode)                                           \
    {                                                                                                        \
        return open_stream(path, mode, NEXT(fopen##bits));                                                   \
    }                                                                                                        \
    EXPORTED FILE *freopen##bits(const char *path, const char *mode, FILE *stream)                           \
    {                                                                                                        \
        return reopen_stream(path, mode, stream, NEXT(freopen##bits));                                       \
    }                                                                                                        \
    EXPORTED int mkstemp##bits(char *path)                                                                   \
    {                                                                                                        \
        return reopen_temporary(NEXT(mkstemp##bits)(path), path, 0);                                         \
    }                                                                                                        \
    EXPORTED int mkostemp##bits(char *path, int flags)                                                       \
    {                                                                                                        \
        return reopen_temporary(NEXT(mkostemp##bits)(path, flags), path, flags);                             \
    }                                                                                                        \
    EXPORTED int mkstemps##bits(char *path, int suffix_length)                                               \
    {                                                                                                        \
        return reopen_temporary(NEXT(mkstemps##bits)(path, suffix_length), path, 0);                         \
    }                                                                                                        \
    EXPORTED int mkostemps##bits(char *path, int suffix_length, int flags)                                   \
    {                                                                                                        \
        return reopen_temporary(NEXT(mkostemps##bits)(path, suffix_length, flags), path, flags);             \
    }

DEFINE_OPEN_CALLS()
DEFINE_OPEN_CALLS(64)
