/* These calls start another program. That program must get real descriptors, and its own file must be whole
 * on disk. */
#include "preload/interpose.h"

#include "preload/capture/description.h"
#include "preload/capture/process.h"
#include "preload/guard/visit.h"

#include <spawn.h>
#include <string.h>
#include <unistd.h>

/* Most programs are demoted as they are written. A script without "#!" is not. */
static void flush_program(const char *path)
{
    const struct place place = {AT_FDCWD, path, true};
    struct visit visit;
    struct subject subject;

    if (!process_captures || probe(place) != FOUND_SUSPECT || !visit_begin(&visit))
        return;
    subject_find(&visit, place, &subject);
    if (subject.holder == HELD_BY_US)
        subject_act(&visit, &subject, path, FILE_FLUSH, 0, NULL);
    subject_close(&subject);
    visit_end(&visit);
}

#define EXECUTING(name, path, parameters, arguments)                                                         \
    EXPORTED int name parameters                                                                             \
    {                                                                                                        \
        process_before_exec();                                                                               \
        flush_program(path);                                                                                 \
        return NEXT(name) arguments;                                                                         \
    }

EXECUTING(execve, path, (const char *path, char *const words[], char *const variables[]),
          (path, words, variables))
EXECUTING(execvpe, path, (const char *path, char *const words[], char *const variables[]),
          (path, words, variables))
EXECUTING(execv, path, (const char *path, char *const words[]), (path, words))
EXECUTING(execvp, path, (const char *path, char *const words[]), (path, words))
EXECUTING(fexecve, NULL, (int fd, char *const words[], char *const variables[]), (fd, words, variables))
#if __GLIBC_PREREQ(2, 34)
EXECUTING(execveat, NULL,
          (int folder, const char *path, char *const words[], char *const variables[], int flags),
          (folder, path, words, variables, flags))
#endif

/* The words go on the stack, since this may be the child of a `vfork`. `call` may take more from `rest`. */
#define DEFINE_WITH_LIST(name, call)                                                                         \
    EXPORTED int name(const char *path, const char *first, ...)                                              \
    {                                                                                                        \
        size_t count = 1;                                                                                    \
        va_list rest;                                                                                        \
        va_start(rest, first);                                                                               \
        while (va_arg(rest, char *))                                                                         \
            count++;                                                                                         \
        va_end(rest);                                                                                        \
        char *words[count + 1];                                                                              \
        words[0] = (char *)first;                                                                            \
        va_start(rest, first);                                                                               \
        for (size_t i = 1; i <= count; i++)                                                                  \
            words[i] = va_arg(rest, char *);                                                                 \
        const int result = (call);                                                                           \
        va_end(rest);                                                                                        \
        return result;                                                                                       \
    }

DEFINE_WITH_LIST(execl, execv(path, words))
DEFINE_WITH_LIST(execlp, execvp(path, words))
DEFINE_WITH_LIST(execle, execve(path, words, va_arg(rest, char **)))

#define DEFINE_SPAWN(name)                                                                                   \
    EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,               \
                      const posix_spawnattr_t *attributes, char *const words[], char *const variables[])     \
    {                                                                                                        \
        demote_for_child(false, "posix_spawn");                                                              \
        flush_program(path);                                                                                 \
        return NEXT(name)(pid, path, actions, attributes, words, variables);                                 \
    }

DEFINE_SPAWN(posix_spawn)
DEFINE_SPAWN(posix_spawnp)
