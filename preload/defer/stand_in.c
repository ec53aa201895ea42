#include "preload/interpose.h"

#include "preload/defer/stand_in.h"

#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/text.h"
#include "common/whole_io.h"
#include "preload/defer/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define NAME "univistor-folder-"
#define LINK "/memfd:" NAME
#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)

/* A stand-in's name holds the folder's id. Its content is the folder's path, for when the cache has made the
 * folder real and forgotten the id. */
int stand_in_make(uint64_t folder, const char *path, bool closes_on_exec)
{
    char name[sizeof NAME + 16];

    snprintf(name, sizeof name, NAME "%" PRIx64, folder);
    const int fd = direct_result(memfd_create(name, MFD_ALLOW_SEALING | (closes_on_exec ? MFD_CLOEXEC : 0)));
    const int error = fd < 0 ? fd
                             : write_fully(fd, path, strlen(path), 0)
                                   ?: direct_result(lseek(fd, 0, SEEK_END) < 0 ? -1 : fcntl(fd, F_ADD_SEALS, SEALS));
    if (error && fd >= 0)
        close(fd);
    return error ? error : fd;
}

static int read_link(int fd, char *path, size_t room)
{
    char link[FILE_LINK_PATH_MAX];

    file_link_path(fd, link);
    const int length = direct_result(syscall(SYS_readlinkat, AT_FDCWD, link, path, room - 1));
    path[length < 0 ? 0 : length] = '\0';
    return length < 0 ? length : 0;
}

bool is_stand_in(int fd)
{
    const int saved = errno;
    char start[sizeof LINK];
    const int seals = !capture || fd < 0 || capture->is_captured(fd) ? -1 : fcntl(fd, F_GET_SEALS);
    const bool is_one = seals >= 0 && (seals & SEALS) == SEALS && read_link(fd, start, sizeof start) == 0 &&
                        strcmp(start, LINK) == 0;

    errno = saved;
    return is_one;
}

int descriptor_path(int fd, char path[PATH_MAX])
{
    const int error = read_link(fd, path, PATH_MAX);

    if (error || !starts_with(path, LINK))
        return error ?: *path == '/' ? 0 : -ENOTDIR;
    const uint64_t folder = strtoull(path + strlen(LINK), NULL, 16);
    const int64_t length = read_fully(fd, path, PATH_MAX - 1, 0);
    if (length <= 0)
        return -ENOTDIR;
    path[length] = '\0';
    const struct borrowed borrowed = client_borrow(path);
    if (borrowed.client)
        client_folder_path(borrowed.client, folder, path);
    client_give_back(borrowed);
    return 1;
}

int stand_in_replace(int fd, const char *path)
{
    const int real = direct_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    const int copy =
        real < 0 ? real : direct_result(dup3(real, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0));

    if (real >= 0)
        close(real);
    return copy < 0 ? copy : 0;
}
