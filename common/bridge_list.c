#include "common/bridge_list.h"

#include "common/direct_calls.h"
#include "common/folders.h"
#include "common/log.h"
#include "common/stamp.h"
#include "common/whole_io.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define LIST_PATH "%s/bridges-1/%s"

struct address_text bridge_address_text(const union bridge_address *address)
{
    const bool is_v6 = address->any.sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN] = "";
    struct address_text text;

    inet_ntop(address->any.sa_family, is_v6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr,
              host, sizeof host);
    snprintf(text.text, sizeof text.text, is_v6 ? "[%s]:%u" : "%s:%u", host, ntohs(address->v4.sin_port));
    return text;
}

static bool is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IRWXG | S_IRWXO));
}

/* The new file's permissions are checked before the secret is written, since some file systems ignore those
 * that they are given. */
int bridge_list_put(const struct settings *settings, const struct bridge_list *list)
{
    char path[PATH_MAX];
    char fresh[PATH_MAX + 32];
    struct stat status;

    snprintf(path, sizeof path, LIST_PATH, settings->state_dir, settings->instance);
    snprintf(fresh, sizeof fresh, "%s %jx", path, (uintmax_t)list->run);
    make_parents_of(path);
    const int fd = direct_open(AT_FDCWD, fresh, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int error = fd < 0 ? fd : direct_fstat(fd, &status);
    error = error                 ? error
            : is_private(&status) ? write_fully(fd, list, bridge_list_size(list->count), 0)
                                  : -EPERM;
    if (fd >= 0 && close(fd) != 0 && !error)
        error = -errno;
    error = error ? error : direct_rename(AT_FDCWD, fresh, AT_FDCWD, path, 0);
    if (!error)
        return 0;
    direct_unlink(AT_FDCWD, fresh, 0);
    return explain(
        error,
        "cannot keep the bridges' secret in %s: %s. Set UNIVISTOR_STATE_DIR to a shared folder of your own.",
        path, error_text(error));
}

static int read_list(int fd, const char *path, struct bridge_list **result)
{
    struct stat status;
    const int error = direct_fstat(fd, &status);

    if (error)
        return error;
    if (!is_private(&status))
        return explain(
            -EPERM,
            "the bridges' secret in %s is open to other users, or is another user's, and so is not used. "
            "Stop the instance, remove that file, and start again",
            path);
    const size_t size = (size_t)status.st_size;
    struct bridge_list *list =
        size >= bridge_list_size(1) && size <= bridge_list_size(MAX_SERVERS) ? malloc(size) : NULL;
    if (list && read_fully(fd, list, size, 0) == (int64_t)size && list->count <= MAX_SERVERS &&
        bridge_list_size(list->count) == size) {
        *result = list;
        return 0;
    }
    free(list);
    return explain(
        -EBADMSG,
        "the list of bridges in %s is damaged. Stop the instance, remove that file, and start again", path);
}

/* A state folder that cannot be read has no bridges to offer. */
int bridge_list_get(const struct settings *settings, struct bridge_list **list)
{
    char path[sizeof(setting_TEXT) + 128];

    snprintf(path, sizeof path, LIST_PATH, settings->state_dir, settings->instance);
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    if (fd < 0)
        return -ENOENT;
    const int error = read_list(fd, path, list);
    close(fd);
    return error;
}

void bridge_list_remove(const char *state_dir, const char *instance, uint64_t run)
{
    char path[PATH_MAX];
    uint64_t listed = 0;

    snprintf(path, sizeof path, LIST_PATH, state_dir, instance);
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    if (fd < 0)
        return;
    read_fully(fd, &listed, sizeof listed, 0);
    close(fd);
    if (listed == run)
        direct_unlink(AT_FDCWD, path, 0);
}
