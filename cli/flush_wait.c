#include "cli/command.h"
#include "cli/connection.h"
#include "cli/deferred.h"
#include "cli/flush_meter.h"
#include "cli/reader.h"
#include "cli/selection.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct request {
    struct client *client;
    enum file_action action;
    FILE *complaints; /* They are held back until the progress line has gone. */
};

static void note(const struct request *request, int error)
{
    if (error)
        fprintf(request->complaints, "univistor: %s\n", explanation(error));
}

static void act_on_file(const struct request *request, const char *path)
{
    if (access(path, F_OK) != 0)
        note(request, explain(-errno, "%s: %s.", path, strerror(errno)));
    else
        note(request, act_on_path(request->client, path, request->action, NULL));
}

static void act_on_folder(const struct request *request, const char *path)
{
    char folder[PATH_MAX];
    struct listing listing = {0};

    if (realpath(path, folder))
        note(request, client_list(request->client, &listing));
    else
        note(request, explain(-errno, "%s: %s.", path, strerror(errno)));
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.files[i].path;
        if (path_is_within(name, folder) && access(name, F_OK) == 0)
            act_on_file(request, name);
    }
    listing_free(&listing);
}

static int act_and_wait(struct invocation *invocation, enum file_action action)
{
    struct request request = {.action = action};
    struct flush_meter meter;
    char *complaints = NULL;
    size_t length = 0;
    int error = connect_to_instance(&invocation->settings, &request.client);

    if (error)
        return fail(error);
    request.complaints = open_memstream(&complaints, &length);
    if (!request.complaints)
        return fail(-ENOMEM);
    flush_meter_start(&meter, &invocation->settings);
    if (invocation->count == 0)
        note(&request, client_flush_all(request.client, action == FILE_FLUSH));
    for (char **path = invocation->arguments; *path; path++) {
        struct stat status;

        error = deferred_prepare(request.client, *path, action == FILE_FLUSH ? NAME_USE_ALL : NAME_AWAIT_ALL,
                                 NULL);
        if (error)
            note(&request, error);
        else if (stat(*path, &status) == 0 && S_ISDIR(status.st_mode))
            act_on_folder(&request, *path);
        else
            act_on_file(&request, *path);
    }
    flush_meter_stop(&meter);
    fclose(request.complaints);
    fwrite(complaints, 1, length, stderr);
    free(complaints);
    client_disconnect(request.client);
    return length > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_flush(struct invocation *invocation)
{
    return act_and_wait(invocation, FILE_FLUSH);
}

static int run_wait(struct invocation *invocation)
{
    return act_and_wait(invocation, FILE_WAIT);
}

const struct command flush_command = {
    .name = "flush",
    .usage = "[PATH...]",
    .summary = "Flush files now, and wait until they are on disk",
    .details = "Takes files and folders; with none, all files. It also tries again those whose flush failed. "
               "It fails, with the cause, if a file did not arrive.",
    .most_arguments = ANY_NUMBER,
    .run = run_flush,
};

const struct command wait_command = {
    .name = "wait",
    .usage = "[PATH...]",
    .summary = "Wait for the flushes that are due, and start none",
    .details =
        "Takes files and folders; with none, all files. It fails, with the cause, if a file did not arrive.",
    .most_arguments = ANY_NUMBER,
    .run = run_wait,
};
