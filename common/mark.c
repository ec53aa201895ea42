#include "common/mark.h"

#include "common/abandoned.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#define MARK_VERSION 2
#define SIDECAR_SUFFIX ".univistor"

/* Takes hexadecimal digits and the space after them. */
static bool take_number(const char **text, const char *end, uint64_t *number)
{
    static const char digits[16] = {'0', '1', '2', '3', '4', '5', '6', '7',
                                    '8', '9', 'a', 'b', 'c', 'd', 'e', 'f'};
    const char *start = *text;

    for (*number = 0; *text < end && *text - start <= 16; ++*text) {
        const char *digit = memchr(digits, **text, sizeof digits);
        if (!digit)
            return *text > start && *(*text)++ == ' ';
        *number = *number << 4 | (uint64_t)(digit - digits);
    }
    return false;
}

int mark_parse(const char *text, size_t length, struct mark *mark)
{
    const char *end = text + length;
    uint64_t version;
    uint64_t state = MARK_BEHIND;

    memset(mark, 0, sizeof *mark);
    if (!take_number(&text, end, &version) || version == 0 || version > MARK_VERSION ||
        !take_number(&text, end, &mark->run) || !take_number(&text, end, &mark->file) ||
        (version > 1 && (!take_number(&text, end, &mark->inode) || !take_number(&text, end, &state))) ||
        state > MARK_UNCLOSED || end - text >= INSTANCE_NAME_MAX)
        return -ERR_LATER_FORMAT;
    mark->state = (enum mark_state)state;
    /* Anyone who can write to the file can set this, and it ends up on a terminal. */
    for (size_t i = 0; text + i < end; i++)
        mark->instance[i] = (char)((unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i]);
    return 0;
}

/* Short, so that ext4 keeps it inside the inode and allocates no block. */
static int format_mark(const struct mark *mark, char *text)
{
    return snprintf(text, MARK_TEXT_MAX, "%x %" PRIx64 " %" PRIx64 " %" PRIx64 " %x %.*s", MARK_VERSION,
                    mark->run, mark->file, mark->inode, mark->state, INSTANCE_NAME_MAX - 1, mark->instance);
}

int mark_sidecar_path(const char *path, char *sidecar)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    int folder_length = (int)(name - path);
    int length;

    if (1 + strlen(name) + strlen(SIDECAR_SUFFIX) <= NAME_MAX) {
        length = snprintf(sidecar, PATH_MAX, "%.*s.%s" SIDECAR_SUFFIX, folder_length, path, name);
    } else {
        uint64_t hash = 0;
        for (const char *at = name; *at; at++)
            hash = hash * 131 + (unsigned char)*at;
        length = snprintf(sidecar, PATH_MAX, "%.*s.%.200s~%016" PRIx64 SIDECAR_SUFFIX, folder_length, path,
                          name, hash);
    }
    return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

bool mark_is_sidecar_name(const char *name)
{
    const char *last_dot = strrchr(name, '.');

    return name[0] == '.' && last_dot != name && strcmp(last_dot, SIDECAR_SUFFIX) == 0;
}

struct sidecar {
    char path[PATH_MAX];
    char heading[40]; /* The first line that it has if it is this file's. */
};

/* Beside `path`, or if that is NULL beside the file's present name. */
static int locate_sidecar(int fd, const char *path, struct sidecar *sidecar)
{
    char current[PATH_MAX];
    struct file_key key;

    int error = path ? 0 : file_current_path(fd, current);
    if (error && error != -ENOENT)
        return error;
    error = file_describe(fd, &key, NULL);
    if (error)
        return error;
    snprintf(sidecar->heading, sizeof sidecar->heading, "%" PRIx64 " %" PRIx64 "\n", key.inode, key.birth);
    return mark_sidecar_path(path ? path : current, sidecar->path);
}

/* Returns the length. */
static int read_text(const char *path, char *text, size_t room)
{
    int length = direct_result(readlink(path, text, room));

    if (length != -EINVAL)
        return length;
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    if (fd < 0)
        return fd;
    length = direct_result(read(fd, text, room));
    close(fd);
    return length;
}

static int read_sidecar(const struct sidecar *sidecar, struct mark *mark)
{
    char text[sizeof sidecar->heading + MARK_TEXT_MAX];
    const int length = read_text(sidecar->path, text, sizeof text);

    if (length == -ENOENT || length == -ENOTDIR)
        return -ENODATA;
    if (length < 0)
        return length;
    size_t heading = strlen(sidecar->heading);
    if ((size_t)length <= heading || memcmp(text, sidecar->heading, heading) != 0)
        return -ENODATA;
    return mark_parse(text + heading, (size_t)length - heading - (text[length - 1] == '\n'), mark);
}

static int make_link(const struct sidecar *sidecar, const char *text, const char *path)
{
    char content[sizeof sidecar->heading + MARK_TEXT_MAX];

    snprintf(content, sizeof content, "%s%s", sidecar->heading, text);
    return direct_result(symlink(content, path));
}

/* On Lustre it is a symbolic link, which needs no object on an OST. */
static int make_sidecar(int fd, const struct sidecar *sidecar, const char *text)
{
    if (traits_of(fd).is_lustre)
        return make_link(sidecar, text, sidecar->path);
    const int out = direct_open(AT_FDCWD, sidecar->path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (out < 0)
        return out;
    int error = dprintf(out, "%s%s\n", sidecar->heading, text) < 0 ? -errno : 0;
    if (close(out) != 0 && !error)
        error = -errno;
    if (error)
        direct_unlink(AT_FDCWD, sidecar->path, 0);
    return error;
}

static int set_sidecar(int fd, const char *text)
{
    struct sidecar sidecar;
    struct mark other;

    int error = locate_sidecar(fd, NULL, &sidecar);
    if (error)
        return error;
    error = make_sidecar(fd, &sidecar, text);
    if (error != -EEXIST || read_sidecar(&sidecar, &other) != -ENODATA)
        return error;
    direct_unlink(AT_FDCWD, sidecar.path, 0);
    return make_sidecar(fd, &sidecar, text);
}

static int replace_link(const struct sidecar *sidecar, const char *text)
{
    char fresh[PATH_MAX];

    int error = mark_sidecar_path(sidecar->path, fresh);
    if (error)
        return error;
    direct_unlink(AT_FDCWD, fresh, 0);
    error = make_link(sidecar, text, fresh);
    error = error ? error : direct_rename(AT_FDCWD, fresh, AT_FDCWD, sidecar->path, 0);
    if (error)
        return error;
    strrchr(fresh, '/')[1] = '\0';
    const int folder = direct_open(AT_FDCWD, fresh, O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0)
        return folder == -EACCES ? 0 : folder;
    error = direct_result(fsync(folder));
    close(folder);
    return error;
}

/* In one step, and synced: whoever reads it meanwhile, or after a power cut, finds one text or the other. */
static int change_sidecar(int fd, const char *text)
{
    struct sidecar sidecar;
    struct mark old;

    int error = locate_sidecar(fd, NULL, &sidecar);
    error = error ? error : read_sidecar(&sidecar, &old);
    const int out = error ? error : direct_open(AT_FDCWD, sidecar.path, O_WRONLY | O_NOFOLLOW, 0);
    if (out < 0)
        return out == -ELOOP ? replace_link(&sidecar, text) : out;
    error = dprintf(out, "%s%s\n", sidecar.heading, text) < 0 ? -errno : direct_result(fsync(out));
    close(out);
    return error;
}

static int remove_sidecar(int fd, const char *path)
{
    struct sidecar sidecar;
    struct mark mark;

    int error = locate_sidecar(fd, path, &sidecar);
    if (!error)
        error = read_sidecar(&sidecar, &mark);
    if (!error || error == -ERR_LATER_FORMAT)
        error = direct_unlink(AT_FDCWD, sidecar.path, 0);
    return error == -ENODATA || error == -ENOENT ? 0 : error;
}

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

    struct sidecar sidecar;
    int error = locate_sidecar(fd, NULL, &sidecar);
    return error ? error : read_sidecar(&sidecar, mark);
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
    int error = use_attribute(fd, CREATE, text, (size_t)format_mark(mark, text));

    return error == -ENOTSUP ? set_sidecar(fd, text) : error;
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
    int error = use_attribute(fd, REPLACE, text, (size_t)format_mark(mark, text));

    error = may_have_sidecar(fd, error) ? change_sidecar(fd, text) : error;
    return error == -ENODATA ? 0 : error;
}

/* Returns `error`, which is that of a call on the attribute, unless there are no attributes. */
static int remove_sidecars(int error, int fd, const char *path)
{
    if (!may_have_sidecar(fd, error))
        return error == -ENODATA ? 0 : error;
    /* The old name first: the guard may be moving the sidecar from there at this moment. */
    error = path ? remove_sidecar(fd, path) : 0;
    return error ? error : remove_sidecar(fd, NULL);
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
    const int length = folder_mark_path(folder, path) ?: read_text(path, text, sizeof text);

    if (length == -ENOENT || length == -ENOTDIR || length == -ENAMETOOLONG)
        return -ENODATA;
    return length < 0 ? length : mark_parse(text, (size_t)length, mark);
}

int folder_mark_set(const char *folder, const struct mark *mark)
{
    char path[PATH_MAX];
    char text[MARK_TEXT_MAX];

    format_mark(mark, text);
    return folder_mark_path(folder, path) ?: direct_result(symlink(text, path));
}

int folder_mark_remove(const char *folder)
{
    char path[PATH_MAX];
    const int error = folder_mark_path(folder, path) ?: direct_unlink(AT_FDCWD, path, 0);

    return error == -ENOENT ? 0 : error;
}
