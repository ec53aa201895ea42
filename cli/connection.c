#include "cli/connection.h"

#include "common/log.h"

#include <errno.h>
#include <stdlib.h>

int connect_to_instance(const struct settings *settings, struct client **client)
{
    const struct client_identity identity = {.role = ROLE_TOOL, .node_size = 1};
    int error = client_connect(settings, &identity, 0, client);

    if (error != -ECONNREFUSED)
        return error;
    return explain(error,
                   "no server of instance '%s' is running on this node.\n"
                   "           Start one with `univistor start`, or name another with --instance.",
                   settings->instance);
}

int fetch_status(struct client *client, bool files, json_t **status)
{
    json_error_t problem;
    char *text;
    int error = client_status(client, files, &text);

    if (error)
        return error;
    *status = json_loads(text, 0, &problem);
    free(text);
    return *status ? 0 : explain(-EPROTO, "cannot read the server's status: %s.", problem.text);
}
