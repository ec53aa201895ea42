#include "common/mark.h"

#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#define MARK_VERSION 1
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

    memset(mark, 0, sizeof *mark);
    if (!take_number(&text, end, &version) || version != MARK_VERSION ||
        !take_number(&text, end, &mark->run) || !take_number(&text, end, &mark->file) ||
        end - text >= INSTANCE_NAME_MAX)
        return -ERR_LATER_FORMAT;
    /* Anyone who can write to the file can set this, and it ends up on a terminal. */
    for (size_t i = 0; text + i < end; i++)
        mark->instance[i] = (char)((unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i]);
    return 0;
}

/* Short, so that ext4 keeps it inside the inode and allocates no block. */
static int format_mark(const struct mark *mark, char *text)
{
    return snprintf(text, MARK_TEXT_MAX, "%x %" PRIx64 " %" PRIx64 " %.*s", MARK_VERSION, mark->run,
                    mark->file, INSTANCE_NAME_MAX - 1, mark->instance);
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

static int read_sidecar(const struct sidecar *sidecar, struct mark *mark)
{
    char text[sizeof sidecar->heading + MARK_TEXT_MAX];

    int fd = direct_open(AT_FDCWD, sidecar->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR ? -ENODATA : fd;
    int length = direct_result(read(fd, text, sizeof text));
    close(fd);
    if (length < 0)
        return length;
    size_t heading = strlen(sidecar->heading);
    if ((size_t)length <= heading || memcmp(text, sidecar->heading, heading) != 0)
        return -ENODATA;
    return mark_parse(text + heading, (size_t)length - heading - (text[length - 1] == '\n'), mark);
}

static int set_sidecar(int fd, const char *text)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL;
    struct sidecar sidecar;
    struct mark other;

    int error = locate_sidecar(fd, NULL, &sidecar);
    if (error)
        return error;
    int out = direct_open(AT_FDCWD, sidecar.path, flags, 0644);
    if (out == -EEXIST && read_sidecar(&sidecar, &other) == -ENODATA) {
        direct_unlink(AT_FDCWD, sidecar.path, 0);
        out = direct_open(AT_FDCWD, sidecar.path, flags, 0644);
    }
    if (out < 0)
        return out;
    if (dprintf(out, "%s%s\n", sidecar.heading, text) < 0)
        error = -errno;
    if (close(out) != 0 && !error)
        error = -errno;
    if (error)
        direct_unlink(AT_FDCWD, sidecar.path, 0);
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

enum operation { GET, CREATE, REMOVE };

static int try_attribute(int fd, enum operation operation, char *text, size_t length)
{
    int result =
        direct_result(operation == GET      ? fgetxattr(fd, MARK_ATTRIBUTE, text, length)
                      : operation == CREATE ? fsetxattr(fd, MARK_ATTRIBUTE, text, length, XATTR_CREATE)
                                            : fremovexattr(fd, MARK_ATTRIBUTE));
    if (result != -EBADF)
        return result;

    char link[FILE_LINK_PATH_MAX];
    file_link_path(fd, link);
    return direct_result(operation == GET      ? getxattr(link, MARK_ATTRIBUTE, text, length)
                         : operation == CREATE ? setxattr(link, MARK_ATTRIBUTE, text, length, XATTR_CREATE)
                                               : removexattr(link, MARK_ATTRIBUTE));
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

int mark_read(int fd, struct mark *mark)
{
    char text[MARK_TEXT_MAX];
    int length = use_attribute(fd, GET, text, sizeof text);

    if (length >= 0)
        return mark_parse(text, (size_t)length, mark);
    if (length != -ENOTSUP)
        return length == -ERANGE ? -ERR_LATER_FORMAT : length;

    struct sidecar sidecar;
    int error = locate_sidecar(fd, NULL, &sidecar);
    return error ? error : read_sidecar(&sidecar, mark);
}

int mark_set(int fd, const struct mark *mark)
{
    char text[MARK_TEXT_MAX];
    int error = use_attribute(fd, CREATE, text, (size_t)format_mark(mark, text));

    return error == -ENOTSUP ? set_sidecar(fd, text) : error;
}

int mark_remove(int fd, const char *path)
{
    int error = use_attribute(fd, REMOVE, NULL, 0);

    if (error != -ENOTSUP)
        return error == -ENODATA ? 0 : error;
    /* The old name first: the guard may be moving the sidecar from there at this moment. */
    error = path ? remove_sidecar(fd, path) : 0;
    return error ? error : remove_sidecar(fd, NULL);
}

int mark_refuse(const char *path, const struct mark *mark)
{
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

int mark_check(int fd, const char *path, uint64_t run)
{
    struct mark mark;
    int error = mark_read(fd, &mark);
    if (error == -ERR_LATER_FORMAT)
        return mark_refuse_later(path);
    return error || mark.run == run ? error : mark_refuse(path, &mark);
}
