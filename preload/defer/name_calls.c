/* These calls make, remove and move names, which may lie in a deferred folder. */
#include "preload/interpose.h"

#include "preload/defer/detour.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define TAKING(creates) ASKING(.verb = NAME_TAKE, .flags = (creates) ? O_CREAT : 0)

EXPORTED int mkdir(const char *path, mode_t permissions)
{
    DETOUR(AT_FDCWD, path, ASKING(.verb = NAME_MAKE_FOLDER, .permissions = permissions), 0,
           NEXT(mkdir)(path, permissions));
}

EXPORTED int mkdirat(int folder, const char *path, mode_t permissions)
{
    DETOUR(folder, path, ASKING(.verb = NAME_MAKE_FOLDER, .permissions = permissions), 0,
           NEXT(mkdirat)(folder, path, permissions));
}

#define REMOVING(folder, is_folder, call)                                                                    \
    DETOUR_OF(int, -1, folder, path, ASKING(.verb = (is_folder) ? NAME_REMOVE_FOLDER : NAME_REMOVE_FILE), 0, \
              call, true)

EXPORTED int unlink(const char *path)
{
    REMOVING(AT_FDCWD, false, NEXT(unlink)(path));
}

EXPORTED int rmdir(const char *path)
{
    REMOVING(AT_FDCWD, true, NEXT(rmdir)(path));
}

EXPORTED int unlinkat(int folder, const char *path, int flags)
{
    if (flags & ~AT_REMOVEDIR)
        return NEXT(unlinkat)(folder, path, flags);
    REMOVING(folder, flags, NEXT(unlinkat)(folder, path, flags));
}

EXPORTED int remove(const char *path)
{
    if (!path_is_deferred(AT_FDCWD, path))
        return NEXT(remove)(path);
    const int result = unlink(path);
    return result != 0 && errno == EISDIR ? rmdir(path) : result;
}

/* Between two names of one file, a rename succeeds and leaves both. */
static bool has_gone(int folder, const char *path)
{
    const int saved = errno;
    const bool is_gone = NEXT(faccessat)(folder, path, F_OK, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT;

    errno = saved;
    return is_gone;
}

/* The body of a call that takes the paths `from` and `to`. */
#define WITH_BOTH(from_folder, from_request, to_folder, to_request, call, moves)                             \
    struct detour source;                                                                                    \
    struct detour target;                                                                                    \
    const int first = detour_begin(&source, from_folder, from, from_request);                                \
    const int second = detour_begin(&target, to_folder, first < 0 ? NULL : to, to_request);                  \
    from = source.path;                                                                                      \
    to = target.path;                                                                                        \
    const int result = first < 0 || second < 0 ? fail_with(first < 0 ? first : second) : (call);             \
    detour_end(&target, false);                                                                              \
    detour_end(&source, (moves) && result == 0 && source.reply.pin && has_gone(from_folder, from));          \
    return result

#define RENAMING(from_folder, to_folder, flags, call)                                                        \
    const int way = detour_rename(from_folder, from, to_folder, to, flags);                                  \
    if (way != TO_DISK)                                                                                      \
        return way == SERVED ? 0 : fail_with(way);                                                           \
    WITH_BOTH(from_folder, TAKING(false), to_folder, TAKING(true), call, true)

EXPORTED int rename(const char *from, const char *to)
{
    RENAMING(AT_FDCWD, AT_FDCWD, 0, NEXT(rename)(from, to));
}

EXPORTED int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    RENAMING(from_folder, to_folder, 0, NEXT(renameat)(from_folder, from, to_folder, to));
}

EXPORTED int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    RENAMING(from_folder, to_folder, flags, NEXT(renameat2)(from_folder, from, to_folder, to, flags));
}

EXPORTED int link(const char *from, const char *to)
{
    WITH_BOTH(AT_FDCWD, ASKING(.verb = NAME_USE), AT_FDCWD, TAKING(true), NEXT(link)(from, to), false);
}

EXPORTED int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    prepare_reopening(from);
    if (capture && flags & AT_EMPTY_PATH)
        capture->draft_call(from_folder, (struct draft_terms){.action = DRAFT_LEAVE}, NULL);
    WITH_BOTH(from_folder, ASKING(.verb = NAME_USE, .follows = (flags & AT_SYMLINK_FOLLOW) != 0), to_folder,
              TAKING(true), NEXT(linkat)(from_folder, from, to_folder, to, flags), false);
}

#define MAKING(name, folder, parameters, arguments)                                                          \
    EXPORTED int name parameters                                                                             \
    {                                                                                                        \
        DETOUR(folder, path, TAKING(true), 0, NEXT(name) arguments);                                         \
    }

MAKING(symlink, AT_FDCWD, (const char *target, const char *path), (target, path))
MAKING(symlinkat, folder, (const char *target, int folder, const char *path), (target, folder, path))
MAKING(mkfifo, AT_FDCWD, (const char *path, mode_t permissions), (path, permissions))
MAKING(mkfifoat, folder, (int folder, const char *path, mode_t permissions), (folder, path, permissions))
#if __GLIBC_PREREQ(2, 33)
MAKING(mknod, AT_FDCWD, (const char *path, mode_t mode, dev_t device), (path, mode, device))
MAKING(mknodat, folder, (int folder, const char *path, mode_t mode, dev_t device),
       (folder, path, mode, device))
#endif

EXPORTED int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    const struct sockaddr_un *local = address.__sockaddr_un__;
    const size_t before = offsetof(struct sockaddr_un, sun_path);
    char name[sizeof local->sun_path + 1] = "";
    const char *path = name;

    if (local && length > before && length <= sizeof *local && local->sun_family == AF_UNIX)
        memcpy(name, local->sun_path, length - before);
    DETOUR(AT_FDCWD, path, TAKING(true), 0, NEXT(bind)(socket, address, length));
}
