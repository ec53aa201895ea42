/* The kernel, or libc from within, serves these calls on the disk, so the drafts that they use are made real
 * first. */
#include "preload/interpose.h"

#include "preload/defer/detour.h"

#include <dirent.h>
#include <fts.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <unistd.h>

#define USING(name, name_verb, parameters, arguments)                                                        \
    EXPORTED int name parameters                                                                             \
    {                                                                                                        \
        PREPARED(AT_FDCWD, path, name_verb, true, NEXT(name) arguments);                                     \
    }

USING(chdir, NAME_USE, (const char *path), (path))
USING(inotify_add_watch, NAME_USE, (int fd, const char *path, uint32_t mask), (fd, path, mask))

EXPORTED int fchdir(int fd)
{
    const int error = prepare_descriptor(fd, NAME_USE);

    return error ? fail_with(error) : NEXT(fchdir)(fd);
}

EXPORTED int flock(int fd, int operation)
{
    const int error = prepare_descriptor(fd, NAME_USE);

    return error ? fail_with(error) : NEXT(flock)(fd, operation);
}

/* Leaves any error to the real call, which may not return. */
static void make_real(const char *path, enum name_verb verb)
{
    const int saved = errno;
    struct detour detour;

    detour_begin(&detour, AT_FDCWD, path, ASKING(.verb = verb, .follows = true));
    detour_end(&detour, false);
    errno = saved;
}

#define AFTER_MAKING_REAL(name, name_verb, parameters, arguments)                                            \
    EXPORTED int name parameters                                                                             \
    {                                                                                                        \
        make_real(path, name_verb);                                                                          \
        return NEXT(name) arguments;                                                                         \
    }

AFTER_MAKING_REAL(execve, NAME_USE, (const char *path, char *const words[], char *const variables[]),
                  (path, words, variables))
AFTER_MAKING_REAL(execv, NAME_USE, (const char *path, char *const words[]), (path, words))
AFTER_MAKING_REAL(posix_spawn, NAME_USE,
                  (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,
                   const posix_spawnattr_t *attributes, char *const words[], char *const variables[]),
                  (pid, path, actions, attributes, words, variables))

static void make_program_real(const char *name)
{
    const char *rest = strchr(name, '/') ? "" : getenv("PATH");
    char path[PATH_MAX];

    for (size_t length; rest; rest = rest[length] ? rest + length + 1 : NULL) {
        length = strcspn(rest, ":");
        if (snprintf(path, sizeof path, "%.*s%s%s", (int)length, rest, length > 0 ? "/" : "", name) <
            PATH_MAX)
            make_real(path, NAME_USE);
    }
}

#define SEARCHING(name, parameters, arguments)                                                               \
    EXPORTED int name parameters                                                                             \
    {                                                                                                        \
        make_program_real(path);                                                                             \
        return NEXT(name) arguments;                                                                         \
    }

SEARCHING(execvp, (const char *path, char *const words[]), (path, words))
SEARCHING(execvpe, (const char *path, char *const words[], char *const variables[]), (path, words, variables))
SEARCHING(posix_spawnp,
          (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,
           const posix_spawnattr_t *attributes, char *const words[], char *const variables[]),
          (pid, path, actions, attributes, words, variables))
#if __GLIBC_PREREQ(2, 29)
AFTER_MAKING_REAL(posix_spawn_file_actions_addchdir_np, NAME_USE,
                  (posix_spawn_file_actions_t * actions, const char *path), (actions, path))
#endif

static int truncate_draft(const char *path, off64_t length)
{
    const int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    const int result = fd < 0 ? -1 : ftruncate64(fd, length);
    const int saved = errno;

    if (fd >= 0)
        close(fd);
    errno = saved;
    return result;
}

#define DEFINE_USE_CALLS(bits)                                                                               \
    EXPORTED int truncate##bits(const char *path, off##bits##_t length)                                      \
    {                                                                                                        \
        DETOUR(AT_FDCWD, path, ASKING(.verb = NAME_LOOK, .follows = true), truncate_draft(path, length),     \
               NEXT(truncate##bits)(path, length));                                                          \
    }                                                                                                        \
    AFTER_MAKING_REAL(ftw##bits, NAME_USE_ALL, (const char *path, __ftw##bits##_func_t visit, int most),     \
                      (path, visit, most))                                                                   \
    AFTER_MAKING_REAL(nftw##bits, NAME_USE_ALL,                                                              \
                      (const char *path, __nftw##bits##_func_t visit, int most, int flags),                  \
                      (path, visit, most, flags))                                                            \
    EXPORTED FTS##bits *fts##bits##_open(char *const *paths, int flags,                                      \
                                         int (*compare)(const FTSENT##bits **, const FTSENT##bits **))       \
    {                                                                                                        \
        for (char *const *path = paths; *path; path++)                                                       \
            make_real(*path, NAME_USE_ALL);                                                                  \
        return NEXT(fts##bits##_open)(paths, flags, compare);                                                \
    }

DEFINE_USE_CALLS()
DEFINE_USE_CALLS(64)

#if __GLIBC_PREREQ(2, 30)
EXPORTED ssize_t getdents64(int fd, void *into, size_t room)
{
    const int error = prepare_descriptor(fd, NAME_USE_ALL);

    return error ? fail_with(error) : NEXT(getdents64)(fd, into, room);
}
#endif
