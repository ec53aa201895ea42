/* These calls start children, change a process's rights, or end it. process.c sees to `fork` and `exit`, and
 * preload/guard/program_calls.c to `exec`. */
#include "preload/interpose.h"

#include "preload/capture/description.h"
#include "preload/capture/process.h"
#include "preload/machine.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((used)) pid_t (*prepare_vfork(void))(void)
{
    demote_for_child(true, "fork");
    table_note_vfork();
    return NEXT(vfork);
}

EXPORTED int system(const char *command)
{
    demote_for_child(false, __func__);
    return NEXT(system)(command);
}

EXPORTED FILE *popen(const char *command, const char *mode)
{
    demote_for_child(false, __func__);
    return NEXT(popen)(command, mode);
}

EXPORTED int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int fd, int target)
{
    return demote(fd, "posix_spawn") ? NEXT(posix_spawn_file_actions_adddup2)(actions, fd, target) : errno;
}

/* Afterwards the process may not be able to reach the server, or to open its files again. */
#define CHANGING_RIGHTS(name, parameters, arguments)                                                         \
    EXPORTED int name parameters                                                                             \
    {                                                                                                        \
        demote_for_child(true, #name);                                                                       \
        return NEXT(name) arguments;                                                                         \
    }

CHANGING_RIGHTS(setuid, (uid_t user), (user))
CHANGING_RIGHTS(seteuid, (uid_t user), (user))
CHANGING_RIGHTS(setreuid, (uid_t real, uid_t effective), (real, effective))
CHANGING_RIGHTS(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
CHANGING_RIGHTS(chroot, (const char *path), (path))

EXPORTED void _exit(int status)
{
    process_before_exit(status);
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}
