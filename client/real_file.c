#include "client/real_file.h"

#include "common/direct_calls.h"
#include "common/log.h"
#include "common/mark.h"

#include <string.h>

static bool folder_is_lustre(struct client *client, const char *path)
{
    char folder[PATH_MAX];

    path_folder(path, folder);
    pthread_mutex_lock(&client->attach_lock);
    if (strcmp(client->last_folder, folder) != 0) {
        int fd = direct_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0);
        client->last_folder_is_lustre = fd >= 0 && traits_of(fd).is_lustre;
        if (fd >= 0)
            close(fd);
        memcpy(client->last_folder, folder, strlen(folder) + 1);
    }
    bool is_lustre = client->last_folder_is_lustre;
    pthread_mutex_unlock(&client->attach_lock);
    return is_lustre;
}

/* An open for writing would fix the default layout, before the flush has chosen one. */
static int open_without_layout(const struct open_request *request, bool *is_new)
{
    if (request->flags & OPEN_CREATE) {
        const int fd =
            direct_open(AT_FDCWD, request->path, O_RDONLY | O_CREAT | O_EXCL, request->permissions);

        *is_new = fd >= 0;
        if (fd != -EEXIST || request->flags & OPEN_EXCLUSIVE)
            return fd;
    }
    if (faccessat(AT_FDCWD, request->path, W_OK, AT_EACCESS) != 0)
        return -errno;
    return direct_open(AT_FDCWD, request->path, O_RDONLY | O_NONBLOCK, 0);
}

int real_file_open(struct client *client, const struct open_request *request, bool *is_new)
{
    int flags = O_NONBLOCK | O_NOCTTY;
    int fd;

    if (request->found)
        return file_reopen(*request->found, O_RDONLY);
    if (request->flags & OPEN_CREATE)
        flags |= O_CREAT | (request->flags & OPEN_EXCLUSIVE ? O_EXCL : 0);
    if (!(request->flags & OPEN_WRITE))
        return direct_open(AT_FDCWD, request->path, flags | O_RDONLY, request->permissions);
    if (folder_is_lustre(client, request->path)) {
        fd = open_without_layout(request, is_new);
        if (fd != -ENOENT && fd != -EACCES) /* A dangling link, or a file that is only writable. */
            return fd;
    }
    fd = direct_open(AT_FDCWD, request->path, flags | O_RDWR, request->permissions);
    /* If two nodes create a file at once, GlusterFS gives the loser EEXIST even without O_EXCL. */
    if (fd == -EEXIST && !(flags & O_EXCL))
        fd = direct_open(AT_FDCWD, request->path, flags | O_RDWR, request->permissions);
    if (fd == -EACCES && !(request->flags & OPEN_READ))
        fd = direct_open(AT_FDCWD, request->path, flags | O_WRONLY, request->permissions);
    return fd;
}

int real_file_check_mark(const struct client_file *file, const char *path, uint32_t *is_marked)
{
    int error = mark_check(file->fd, path, client_run(file->client), file->client->settings.state_dir);

    *is_marked = error == 0;
    if (error && error != -ENODATA && error != -EBUSY)
        return explain(error, "cannot read the mark of %s: %s", path, error_text(error));
    return error == -EBUSY ? error : 0;
}

int real_file_examine(const struct client_file *file, struct file_facts *facts)
{
    int error = file->fd < 0 ? file->fd : file_examine(file->fd, facts);

    return error ? explain(error, "cannot open %s: %s", file->path, error_text(error)) : 0;
}

/* The mark is read before the size and time, so that without a mark those are not from before a flush. */
int real_file_describe(const struct client_file *file, struct open_message *message, char path[PATH_MAX])
{
    if (file->fd < 0)
        return real_file_examine(file, &message->facts);
    int unnamed = file_current_path(file->fd, path);
    int refused = file->is_new ? 0 : real_file_check_mark(file, path, &message->is_marked);
    int error = real_file_examine(file, &message->facts);

    if (error || !S_ISREG(message->facts.disk.mode))
        return error ? error : -ERR_NOT_CACHEABLE;
    if (unnamed == -ENAMETOOLONG) {
        log_warning("a file whose whole path has over %d bytes is not cached.", PATH_MAX - 1);
        return -ERR_NOT_CACHEABLE;
    }
    if (unnamed && unnamed != -ENOENT)
        return explain(unnamed, "cannot find the path of %s: %s", file->path, error_text(unnamed));
    return refused;
}
