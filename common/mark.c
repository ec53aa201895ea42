#include "common/mark.h"

#include "common/abandoned.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/log.h"
#include "common/mark_text.h"
#include "common/sidecar.h"

#include <limits.h>
#include <stdio.h>
#include <sys/xattr.h>

enum operation { GET, CREATE, REPLACE, REMOVE };

static int try_attribute(int fd, enum operation operation, char *text, size_t length)
{
    const int flags = operation == CREATE ? XATTR_CREATE : XATTR_REPLACE;
    int result = direct_result(operation == GET      ? fgetxattr(fd, MARK_ATTRIBUTE, text, length)
                               : operation == REMOVE ? fremovexattr(fd, MARK_ATTRIBUTE)
                                                     : fsetxattr(fd, MARK_ATTRIBUTE, text, length, flags));
    if (result != -EBADF)
        return result;

    char link[FILE_LINK_PATH_MAX];
    file_link_path(fd, link);
    return direct_result(operation == GET      ? getxattr(link, MARK_ATTRIBUTE, text, length)
                         : operation == REMOVE ? removexattr(link, MARK_ATTRIBUTE)
                                               : setxattr(link, MARK_ATTRIBUTE, text, length, flags));
}

/* Attributes obey the file's permissions, not the descriptor's, and a file may be created read-only. */
static int use_attribute(int fd, enum operation operation, char *text, size_t length)
{
    int result = try_attribute(fd, operation, text, length);
    int permissions = result == -EACCES ? file_lend_access(fd) : -1;

    if (permissions >= 0) {
        result = try_attribute(fd, operation, text, length);
        file_restore_access(fd, permissions);
    }
    return result;
}

/* Lustre's `user_xattr` is an option of each mount, so another may have left a sidecar where this one has
 * attributes. */
static bool may_have_sidecar(int fd, int error)
{
    return error == -ENOTSUP || (error == -ENODATA && traits_of(fd).is_lustre);
}

static int read_stored(int fd, struct mark *mark)
{
    char text[MARK_TEXT_MAX];
    int length = use_attribute(fd, GET, text, sizeof text);

    if (length >= 0)
        return mark_parse(text, (size_t)length, mark);
    if (!may_have_sidecar(fd, length))
        return length == -ERANGE ? -ERR_LATER_FORMAT : length;
    return sidecar_read(fd, mark);
}

static bool is_later(struct statx_timestamp a, struct statx_timestamp b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* A tool that copies attributes sets them, and the original's time, after the bytes. So a copy whose last
 * change is a write from after its birth has been written anew. */
static bool was_overwritten(int fd)
{
    const unsigned needed = STATX_BTIME | STATX_MTIME | STATX_CTIME;
    struct statx times;

    return syscall(SYS_statx, fd, "", AT_EMPTY_PATH, needed, &times) == 0 &&
           (times.stx_mask & needed) == needed && is_later(times.stx_mtime, times.stx_btime) &&
           !is_later(times.stx_ctime, times.stx_mtime) && !is_later(times.stx_mtime, times.stx_ctime);
}

int mark_read_with_flaw(int fd, struct mark *mark, enum flaw *flaw)
{
    struct stat status;
    int error = read_stored(fd, mark);

    *flaw = FLAW_NONE;
    if (error || mark->inode == 0)
        return error;
    error = direct_fstat(fd, &status);
    if (error || (status.st_ino == mark->inode && mark->state != MARK_UNCLOSED))
        return error;
    *flaw = status.st_ino == mark->inode ? FLAW_UNCLOSED : was_overwritten(fd) ? FLAW_NONE : FLAW_COPIED;
    return -ENODATA;
}

int mark_read(int fd, struct mark *mark)
{
    enum flaw flaw;

    return mark_read_with_flaw(fd, mark, &flaw);
}

static int create(int fd, const struct mark *mark)
{
    char text[MARK_TEXT_MAX];
    int error = use_attribute(fd, CREATE, text, (size_t)mark_format(mark, text));

    return error == -ENOTSUP ? sidecar_set(fd, text) : error;
}

int mark_set(int fd, const struct mark *mark, struct mark *flaw)
{
    struct mark old;
    enum flaw kind = FLAW_NONE;
    int error = create(fd, mark);
    const bool replaces = error == -EEXIST && mark_read_with_flaw(fd, &old, &kind) == -ENODATA;

    if (flaw)
        *flaw = kind != FLAW_NONE ? old : (struct mark){0};
    if (!replaces)
        return error;
    error = mark_remove(fd, NULL);
    return error ? error : create(fd, mark);
}

int mark_change(int fd, const struct mark *mark)
{
    char text[MARK_TEXT_MAX];
    int error = use_attribute(fd, REPLACE, text, (size_t)mark_format(mark, text));

    error = may_have_sidecar(fd, error) ? sidecar_change(fd, text) : error;
    return error == -ENODATA ? 0 : error;
}

/* `error` is the result of a call on the attribute. If it shows that the file may have a sidecar, this
 * removes that. Otherwise it passes the error on, but for -ENODATA. */
static int remove_sidecars(int error, int fd, const char *path)
{
    if (!may_have_sidecar(fd, error))
        return error == -ENODATA ? 0 : error;
    /* The old name is tried first, since the guard may be moving the sidecar from there at this moment. */
    error = path ? sidecar_remove(fd, path) : 0;
    return error ? error : sidecar_remove(fd, NULL);
}

int mark_remove(int fd, const char *path)
{
    return remove_sidecars(use_attribute(fd, REMOVE, NULL, 0), fd, path);
}

int mark_remove_sidecar(int fd, const char *path)
{
    char text[MARK_TEXT_MAX];
    const int length = use_attribute(fd, GET, text, sizeof text);

    return remove_sidecars(length < 0 ? length : 0, fd, path);
}

int mark_refuse(const char *path, const struct mark *mark, const char *state_dir)
{
    if (state_dir && run_is_abandoned(state_dir, mark->run))
        return explain(-EBUSY,
                       "%s is not whole: some of its bytes were lost with instance '%s'.\n"
                       "           Delete it, write it anew, or keep it as it is with "
                       "`univistor recover --accept PATH`.",
                       path, mark->instance);
    return explain(-EBUSY,
                   "%s is not whole on disk: instance '%s' has the rest.\n"
                   "           If that instance still runs, wait for it, or run "
                   "`UNIVISTOR_INSTANCE=%s univistor flush` on one of its nodes.\n"
                   "           If it has died, run `univistor recover`.",
                   path, mark->instance, mark->instance);
}

int mark_refuse_later(const char *path)
{
    return explain(-EBUSY,
                   "%s is not whole on disk, and its mark is from a later release of UniviStor.\n"
                   "           Run that release's `univistor recover`.",
                   path);
}

int mark_check(int fd, const char *path, uint64_t run, const char *state_dir)
{
    struct mark mark;
    int error = mark_read(fd, &mark);
    if (error == -ERR_LATER_FORMAT)
        return mark_refuse_later(path);
    return error || mark.run == run ? error : mark_refuse(path, &mark, state_dir);
}

void mark_forgive_unclosed(int fd)
{
    struct mark mark;
    enum flaw flaw;

    if (mark_read_with_flaw(fd, &mark, &flaw) == -ENODATA && flaw == FLAW_UNCLOSED)
        mark_remove(fd, NULL);
}

static int folder_mark_path(const char *folder, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/" FOLDER_MARK, folder) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

int folder_mark_read(const char *folder, struct mark *mark)
{
    char path[PATH_MAX];
    char text[MARK_TEXT_MAX];
    const int length = folder_mark_path(folder, path) ?: mark_load_text(path, text, sizeof text);

    if (length == -ENOENT || length == -ENOTDIR || length == -ENAMETOOLONG)
        return -ENODATA;
    return length < 0 ? length : mark_parse(text, (size_t)length, mark);
}

int folder_mark_set(const char *folder, const struct mark *mark)
{
    char path[PATH_MAX];
    char text[MARK_TEXT_MAX];

    mark_format(mark, text);
    return folder_mark_path(folder, path) ?: direct_result(symlink(text, path));
}

int folder_mark_remove(const char *folder)
{
    char path[PATH_MAX];
    const int error = folder_mark_path(folder, path) ?: direct_unlink(AT_FDCWD, path, 0);

    return error == -ENOENT ? 0 : error;
}
