#include "cli/command.h"
#include "cli/output.h"
#include "common/option_table.h"

#include <math.h>
#include <stdlib.h>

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

static int run_config(struct invocation *invocation)
{
    static const char *const sources[] = {"default", "file", "environment", "flag", "hint"};
    const struct settings *settings = &invocation->settings;

    if (flag_given(invocation, "json")) {
        json_t *all = json_object();

        for (const struct option_row *option = option_table; option->name; option++)
            json_object_set_new(all, option->name, value_as_json(settings, option));
        return print_json(all);
    }
    for (const struct option_row *option = option_table; option->name; option++) {
        setting_TEXT text;

        option_format(settings, option, text);
        printf("%-18s = %-34s # %s\n", option->name, text, sources[option_source(settings, option)]);
    }
    return EXIT_SUCCESS;
}

const struct command config_command = {
    .name = "config",
    .summary = "Show the settings in force, and where each came from",
    .details = "The output is itself a settings file. In JSON, sizes are bytes and times are seconds.",
    .flags = {JSON_FLAG},
    .run = run_config,
};
