#include "cli/connection.h"

#include "common/bridge_list.h"
#include "common/instance.h"
#include "common/log.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static size_t list_other_instances(const struct settings *settings, char *names, size_t room)
{
    DIR *run_dir = opendir(settings->run_dir);
    size_t count = 0;

    *names = '\0';
    for (struct dirent *entry; run_dir && (entry = readdir(run_dir));) {
        if (!instance_folder_name_is_ours(entry->d_name))
            continue;

        const char *name = strchr(entry->d_name + strlen("univistor-"), '-') + 1;
        size_t length = strlen(names);

        if (strcmp(name, settings->instance) != 0)
            snprintf(names + length, room - length, "%s%s", count++ > 0 ? ", " : "", name);
    }
    if (run_dir)
        closedir(run_dir);
    return count;
}

int try_instance(const struct settings *settings, struct client **client)
{
    const struct client_identity identity = {.role = ROLE_TOOL, .node_size = 1};

    return client_connect(settings, &identity, 0, client);
}

static bool has_bridges(const struct settings *settings)
{
    struct bridge_list *list = NULL;
    const bool has_any = bridge_list_get(settings, &list) == 0;

    free(list);
    return has_any;
}

int connect_to_instance(const struct settings *settings, struct client **client)
{
    char folder[PATH_MAX];
    char others[256];
    int error = try_instance(settings, client);

    if (error != -ECONNREFUSED)
        return error;
    if (has_bridges(settings))
        return explain(error, "%s.", explanation(error));
    if (instance_folder(settings, false, folder) == 0)
        return explain(error,
                       "instance '%s' is not running on this node, but has left %s.\n"
                       "           If its servers died, `univistor recover` flushes what they held.",
                       settings->instance, folder);

    bool any = list_other_instances(settings, others, sizeof others) > 0;

    return explain(error,
                   "instance '%s' is not running on this node: no server answers.\n"
                   "           Start it with `univistor start`%s%s.",
                   settings->instance, any ? ", or choose another with --instance: " : "", others);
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
