#include "cli/command.h"
#include "cli/output.h"
#include "client/remote.h"
#include "common/instance.h"
#include "common/option_table.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum setter {
    SET_BY_EITHER, /* A program takes the servers' value unless it sets its own. */
    SET_BY_SERVERS,
    SET_BY_PROGRAM,
};

static const enum setter setters[OPTION_COUNT] = {
    [OPTION_INDEX_instance] = SET_BY_PROGRAM,
    [OPTION_INDEX_run_dir] = SET_BY_PROGRAM,
    [OPTION_INDEX_workflow] = SET_BY_PROGRAM,
    [OPTION_INDEX_builtin_driver] = SET_BY_PROGRAM,
    [OPTION_INDEX_dram_size] = SET_BY_SERVERS,
    [OPTION_INDEX_ssd_dir] = SET_BY_SERVERS,
    [OPTION_INDEX_ssd_size] = SET_BY_SERVERS,
    [OPTION_INDEX_bb_dir] = SET_BY_SERVERS,
    [OPTION_INDEX_bb_size] = SET_BY_SERVERS,
    [OPTION_INDEX_pfs_dir] = SET_BY_SERVERS,
    [OPTION_INDEX_index_memory] = SET_BY_SERVERS,
    [OPTION_INDEX_state_dir] = SET_BY_SERVERS,
    [OPTION_INDEX_flush_rate] = SET_BY_SERVERS,
    [OPTION_INDEX_flush_interval] = SET_BY_SERVERS,
    [OPTION_INDEX_on_flush] = SET_BY_SERVERS,
    [OPTION_INDEX_scheduler] = SET_BY_SERVERS,
    [OPTION_INDEX_stripe_alpha] = SET_BY_SERVERS,
    [OPTION_INDEX_stripe_max_size] = SET_BY_SERVERS,
    [OPTION_INDEX_stripe_max_count] = SET_BY_SERVERS,
    [OPTION_INDEX_keep_previous] = SET_BY_SERVERS,
    [OPTION_INDEX_launcher] = SET_BY_SERVERS,
    [OPTION_INDEX_start_timeout] = SET_BY_SERVERS,
    [OPTION_INDEX_drain_time] = SET_BY_SERVERS,
    [OPTION_INDEX_huge_pages] = SET_BY_SERVERS,
    [OPTION_INDEX_striping] = SET_BY_SERVERS,
    [OPTION_INDEX_stripe_pool] = SET_BY_SERVERS,
    [OPTION_INDEX_storage_hosts] = SET_BY_SERVERS,
    [OPTION_INDEX_bridge] = SET_BY_SERVERS,
    [OPTION_INDEX_defer] = SET_BY_SERVERS,
};

struct view {
    const struct settings *own;
    const struct settings *servers; /* NULL if the instance cannot be reached. */
};

static json_t *value_as_json(const struct settings *settings, const struct option_row *option)
{
    const void *value = option_value(settings, option);
    setting_TEXT text;

    switch (option->kind) {
    case KIND_BOOL:
        return json_boolean(*(const bool *)value);
    case KIND_SIZE:
    case KIND_COUNT:
        return json_integer((json_int_t)(*(const uint64_t *)value));
    case KIND_SECONDS: {
        double seconds = *(const double *)value;

        if (isinf(seconds))
            return json_null();
        json_int_t whole = (json_int_t)seconds;
        return (double)whole == seconds ? json_integer(whole) : json_real(seconds);
    }
    default:
        option_format(settings, option, text);
        return json_text(text);
    }
}

/* This uses a bare link, since a client would merge the servers' settings with its own, and not tell which
 * value is whose. */
static bool ask_servers(const struct settings *own, struct settings *servers)
{
    const struct hello_message hello = {.role = ROLE_TOOL, .node_size = 1};
    char folder[PATH_MAX];
    struct link link;

    const bool has_folder = instance_folder(own, false, folder) == 0;
    const int error = connect_here_or_remote(&link, own, NULL, has_folder ? folder : NULL, &hello, servers);

    if (!error)
        link_close(&link);
    else if (error != -ENOENT && error != -ECONNREFUSED && error != -EIO)
        log_warning("cannot ask instance '%s' for its settings, so these are only your own: %s",
                    own->instance, explanation(error));
    return !error;
}

static const struct settings *in_force(const struct view *view, const struct option_row *option)
{
    const enum setter setter = setters[option - option_table];

    if (!view->servers || setter == SET_BY_PROGRAM)
        return view->own;
    if (setter == SET_BY_SERVERS)
        return view->servers;
    /* Where neither has set it, the default is the program's: that of `wait_at_exit` depends on its shell. */
    return option_source(view->own, option) == SOURCE_DEFAULT &&
                   option_source(view->servers, option) != SOURCE_DEFAULT
               ? view->servers
               : view->own;
}

/* The servers get the flags of `start` as variables, so they cannot tell which of the two set a value. */
static const char *source_name(const struct view *view, const struct option_row *option)
{
    static const char *const sources[] = {"default", "file", "environment", "flag", "hint"};
    const struct settings *settings = in_force(view, option);

    if (settings != view->own && (option_source(settings, option) != SOURCE_DEFAULT ||
                                  option_source(view->own, option) != SOURCE_DEFAULT))
        return "running instance";
    return sources[option_source(settings, option)];
}

static int print_as_json(const struct view *view)
{
    json_t *all = json_object();
    json_t *sources = json_object();

    for (const struct option_row *option = option_table; option->name; option++) {
        json_object_set_new(all, option->name, value_as_json(in_force(view, option), option));
        json_object_set_new(sources, option->name, json_string(source_name(view, option)));
    }
    json_object_set_new(all, "sources", sources);
    return print_json(all);
}

static int run_config(struct invocation *invocation)
{
    struct settings servers;
    const struct view view = {&invocation->settings,
                              ask_servers(&invocation->settings, &servers) ? &servers : NULL};

    if (flag_given(invocation, "json"))
        return print_as_json(&view);
    for (const struct option_row *option = option_table; option->name; option++) {
        setting_TEXT text;

        option_format(in_force(&view, option), option, text);
        printf("%-18s = %-34s # %s\n", option->name, text, source_name(&view, option));
    }
    return EXIT_SUCCESS;
}

const struct command config_command = {
    .name = "config",
    .summary = "Show the settings in force, and where each came from",
    .details = "While the instance runs, its values are in force, but for those that a program can set "
               "and you have set.\n"
               "The output is itself a settings file. In JSON, sizes are bytes and times are seconds.",
    .flags = {JSON_FLAG},
    .run = run_config,
};
