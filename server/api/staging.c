#include "server/api/staging.h"

#include "common/log.h"
#include "common/whole_io.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PREFIX "univistor: "

struct stager {
    char program[PATH_MAX + 16];
    char place[32];
    const struct settings *settings;
    int input;
    int output;
};

static int run_stager(void *arg)
{
    struct stager *stager = arg;
    char *const words[] = {"univistor",  "put",
                           "--orders",   stager->place,
                           "--instance", (char *)stager->settings->instance,
                           "--run-dir",  (char *)stager->settings->run_dir,
                           NULL};
    posix_spawn_file_actions_t actions;
    char said[EXPLANATION_MAX] = "";
    int status = -1;
    pid_t pid;

    if (!realpath("/proc/self/exe", stager->program))
        return -errno;
    memcpy(strrchr(stager->program, '/'), "/univistor", sizeof "/univistor");
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, stager->input, STDIN_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, stager->output, STDERR_FILENO);
    if (!error)
        error = posix_spawn(&pid, stager->program, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return explain(-error, "cannot run %s: %s", stager->program, strerror(error));
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (status == 0)
        return 0;
    int64_t length = read_fully(stager->output, said, sizeof said - 1, 0);
    if (length > 0 && said[length - 1] == '\n')
        said[length - 1] = '\0';
    return explain(-EIO, "%s",
                   length > 0 ? said + (strncmp(said, PREFIX, strlen(PREFIX)) ? 0 : strlen(PREFIX))
                              : "staging was cut short");
}

int on_stage(struct request *request, const struct stage_message *message)
{
    struct server *server = request->server;
    struct stager stager = {.settings = &server->settings};

    if (message->server >= (uint32_t)server->count)
        return -EINVAL;
    if (message->server != (uint32_t)server->rank)
        return request_forward(request, (int)message->server);
    snprintf(stager.place, sizeof stager.place, "%d/%d", server->local_index, server->local_count);
    stager.input = memfd_create("paths", MFD_CLOEXEC);
    stager.output = memfd_create("complaints", MFD_CLOEXEC);

    int error = stager.input < 0 || stager.output < 0
                    ? -EMFILE
                    : write_fully(stager.input, request->tail, request->tail_length, 0);
    if (!error)
        error = disk_run(server, LANE_STAGING, run_stager, &stager);
    close(stager.input);
    close(stager.output);
    return error;
}
