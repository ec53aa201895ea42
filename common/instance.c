#include "common/instance.h"

#include "common/direct_calls.h"
#include "common/folders.h"
#include "common/log.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define FOLDER_NAMES 32

static int folder_path(const struct settings *settings, int attempt, char *path)
{
    char suffix[16] = "";

    if (attempt > 0)
        snprintf(suffix, sizeof suffix, "~%d", attempt);
    int length = snprintf(path, PATH_MAX, "%s/univistor-%u%s-%s", settings->run_dir, geteuid(), suffix,
                          settings->instance);
    return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int create_folder(const struct settings *settings, char *path)
{
    for (int attempt = 0; attempt < FOLDER_NAMES; attempt++) {
        int error = folder_path(settings, attempt, path);
        if (!error)
            error = direct_result(mkdir(path, 0700));
        if (!error || error == -EEXIST)
            error = folder_check_private(path);
        if (!error)
            return 0;
        if (error != -EEXIST)
            return explain(error, "cannot create %s: %s. Set UNIVISTOR_RUN_DIR to a memory file system.",
                           path, strerror(-error));
    }
    return explain(-EEXIST,
                   "other users have taken every name for instance '%s' in %s. Set UNIVISTOR_INSTANCE.",
                   settings->instance, settings->run_dir);
}

int instance_folder(const struct settings *settings, bool create, char *path)
{
    if (strchr(settings->instance, '/'))
        return explain(-EINVAL, "the instance name '%s' has a slash in it.", settings->instance);

    /* Every name is tried: whoever took an earlier one may have given it up since. */
    for (int attempt = 0; attempt < FOLDER_NAMES; attempt++) {
        int error = folder_path(settings, attempt, path);
        if (!error)
            error = folder_check_private(path);
        if (!error)
            return 0;
        if (error != -ENOENT && error != -EEXIST)
            return explain(error, "cannot use %s: %s.", path, strerror(-error));
    }
    return create ? create_folder(settings, path) : -ENOENT;
}

bool instance_folder_name_is_ours(const char *name)
{
    char prefix[32];
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "univistor-%u", geteuid());

    if (strncmp(name, prefix, length) != 0)
        return false;
    name += length;
    if (*name == '~') {
        size_t digits = strspn(name + 1, "0123456789");
        if (digits == 0)
            return false;
        name += 1 + digits;
    }
    return name[0] == '-' && name[1] != '\0';
}

static int start_listening(int fd, const struct sockaddr_un *address)
{
    direct_unlink(AT_FDCWD, address->sun_path, 0);
    if (bind(fd, (const struct sockaddr *)address, sizeof *address) != 0 || listen(fd, SOMAXCONN) != 0)
        return -errno;
    return 0;
}

static int start_talking(int fd, const struct sockaddr_un *address)
{
    while (connect(fd, (const struct sockaddr *)address, sizeof *address) != 0)
        if (errno != EINTR)
            return -errno;
    return socket_peer_is_us(fd, NULL) ? 0 : -EPERM;
}

static int open_socket(const char *folder, int local_index, int (*start)(int, const struct sockaddr_un *))
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t room = sizeof address.sun_path;
    int shortcut = -1;

    if ((size_t)snprintf(address.sun_path, room, "%s/server%d.socket", folder, local_index) >= room) {
        shortcut = direct_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0);
        if (shortcut < 0)
            return shortcut;
        snprintf(address.sun_path, room, "/proc/self/fd/%d/server%d.socket", shortcut, local_index);
    }
    int fd = direct_result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    int error = fd < 0 ? fd : start(fd, &address);
    if (shortcut >= 0)
        close(shortcut);
    if (error && fd >= 0)
        close(fd);
    return error ? error : fd;
}

int instance_listen(const char *folder, int local_index)
{
    return open_socket(folder, local_index, start_listening);
}

int instance_connect(const char *folder, int local_index)
{
    return open_socket(folder, local_index, start_talking);
}

bool socket_peer_is_us(int socket, int *pid)
{
    struct ucred peer;
    socklen_t length = sizeof peer;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        return false;
    if (pid)
        *pid = peer.pid;
    return peer.uid == geteuid();
}
