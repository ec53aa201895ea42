#include "server/api/staging.h"

#include "common/log.h"
#include "common/text.h"
#include "common/whole_io.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"
#include "server/runtime/sibling.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PREFIX "univistor: "

struct stager {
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
    char said[EXPLANATION_MAX] = "";
    int status = -1;
    pid_t pid;

    const int error =
        sibling_start((struct sibling){words, stager->input, stager->output, STDERR_FILENO}, &pid);
    if (error)
        return error;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (status == 0)
        return 0;
    int64_t length = read_fully(stager->output, said, sizeof said - 1, 0);
    if (length > 0 && said[length - 1] == '\n')
        said[length - 1] = '\0';
    return explain(-EIO, "%s",
                   length > 0 ? said + (starts_with(said, PREFIX) ? strlen(PREFIX) : 0)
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
