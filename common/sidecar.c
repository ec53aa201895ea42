#include "common/sidecar.h"

#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/mark_text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define SIDECAR_SUFFIX ".univistor"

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

/* The sidecar lies beside `path`, or if that is NULL, beside the file's present name. */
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
    const int length = mark_load_text(sidecar->path, text, sizeof text);

    if (length == -ENOENT || length == -ENOTDIR)
        return -ENODATA;
    if (length < 0)
        return length;
    size_t heading = strlen(sidecar->heading);
    if ((size_t)length <= heading || memcmp(text, sidecar->heading, heading) != 0)
        return -ENODATA;
    return mark_parse(text + heading, (size_t)length - heading - (text[length - 1] == '\n'), mark);
}

int sidecar_read(int fd, struct mark *mark)
{
    struct sidecar sidecar;
    int error = locate_sidecar(fd, NULL, &sidecar);

    return error ? error : read_sidecar(&sidecar, mark);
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

int sidecar_set(int fd, const char *text)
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

int sidecar_change(int fd, const char *text)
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

int sidecar_remove(int fd, const char *path)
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
