/* Turns the command line into an invocation, and runs it. */
#include "cli/command.h"
#include "cli/flags.h"
#include "cli/help.h"
#include "common/option_table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Children may start in another folder. */
static void make_settings_file_absolute(void)
{
    const char *named = getenv("UNIVISTOR_CONFIG");
    char *absolute = named && *named != '/' ? realpath(named, NULL) : NULL;

    if (absolute)
        setenv("UNIVISTOR_CONFIG", absolute, 1);
    free(absolute);
}

static int load_settings(struct settings *settings, const char *const *flags)
{
    char variable[OPTION_NAME_MAX];

    /* A flag replaces its variable, even a bad one. */
    for (const struct option_row *option = option_table; option->name; option++) {
        option_variable(option, variable);
        if (flags[option - option_table])
            unsetenv(variable);
    }
    make_settings_file_absolute();

    int error = settings_load(settings, true);

    for (const struct option_row *option = option_table; option->name && !error; option++) {
        const char *text = flags[option - option_table];
        enum setting_source source = option_source(settings, option);
        setting_TEXT value;

        if (text)
            error = settings_set(settings, option->name, text, SOURCE_FLAG);
        option_variable(option, variable);
        option_format(settings, option, value);
        /* A folder is passed on as it was resolved here; a percentage of memory is each node's to work out.
         */
        if (option->kind == KIND_TEXT && (text || source == SOURCE_ENVIRONMENT))
            setenv(variable, value, 1);
        else if (text)
            setenv(variable, text, 1);
    }
    return error;
}

static int invoke(const struct command *command, char **words)
{
    static struct invocation invocation;
    struct common_flags common = {0};

    invocation.command = command;

    int status = flags_parse(words, &invocation, &common);

    if (status)
        return status;
    if (common.help) {
        help_print_command(command);
        return EXIT_SUCCESS;
    }
    if (invocation.count < command->least_arguments)
        return usage_error(&invocation, "an argument is missing.");
    if (command->most_arguments != ANY_NUMBER && invocation.count > command->most_arguments)
        return usage_error(&invocation, "unexpected argument '%s'.",
                           invocation.arguments[command->most_arguments]);
    if (common.config)
        setenv("UNIVISTOR_CONFIG", common.config, 1);

    int error = strcmp(command->name, "help") == 0 ? 0 : load_settings(&invocation.settings, common.settings);

    return error ? fail(error) : command->run(&invocation);
}

static int dispatch(char **words)
{
    if (!words[0]) {
        help_print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "-V") == 0) {
        puts("univistor " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }

    bool help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0;

    if (!help && words[0][0] == '-') {
        log_warning("the command comes first, then flags such as %s. `univistor --help` lists them.",
                    words[0]);
        return EXIT_USAGE;
    }

    const struct command *command = command_find(help ? "help" : words[0]);

    return command ? invoke(command, words) : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int status = dispatch(argv + (argc > 0));

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
        log_warning("cannot write the output: %s.", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
