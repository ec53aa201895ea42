#include "server/runtime/sibling.h"

#include "common/error.h"
#include "common/log.h"

#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int sibling_start(struct sibling sibling, pid_t *pid)
{
    char self[PATH_MAX];
    char program[PATH_MAX + NAME_MAX];
    posix_spawn_file_actions_t actions;

    if (!realpath("/proc/self/exe", self))
        return explain(-errno, "cannot find the server's own program: %s", error_text(-errno));
    snprintf(program, sizeof program, "%s/%s", dirname(self), sibling.words[0]);
    posix_spawn_file_actions_init(&actions);
    const int error = posix_spawn_file_actions_adddup2(&actions, sibling.input, STDIN_FILENO)
                          ?: posix_spawn_file_actions_adddup2(&actions, sibling.output, sibling.output_as)
                          ?: posix_spawn(pid, program, &actions, NULL, sibling.words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error ? explain(-error, "cannot run %s: %s. Run scripts/setup or `make install`.", program,
                           error_text(-error))
                 : 0;
}
