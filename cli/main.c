/* Turns the command line into an invocation, and runs it. */
#include "cli/command.h"
#include "cli/help.h"
#include "common/option_table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    struct invocation *invocation;
    char **next;
    const char **settings; /* The text that a flag gave to each row of the option table. */
    bool help;
};

/* The value after "=" or after the letter, else the next word. */
static const char *take_value(struct parser *parser, const char *attached)
{
    return attached || !*parser->next ? attached : *parser->next++;
}

static int parse_letters(struct parser *parser, const char *letters)
{
    struct invocation *invocation = parser->invocation;
    const struct flag *flags = invocation->command->flags;

    for (; *letters; letters++) {
        int i = 0;

        while (i < FLAGS_MAX && flags[i].letter != *letters)
            i++;
        if (i == FLAGS_MAX && *letters == 'h') {
            parser->help = true;
        } else if (i == FLAGS_MAX) {
            return usage_error(invocation, "there is no flag -%c.", *letters);
        } else if (flags[i].value) {
            invocation->values[i] = take_value(parser, letters[1] ? letters + 1 : NULL);
            return invocation->values[i] ? 0 : usage_error(invocation, "-%c needs a value.", *letters);
        } else {
            invocation->values[i] = "";
        }
    }
    return 0;
}

static int parse_setting(struct parser *parser, const char *name, const char *value)
{
    bool negated = strncmp(name, "no-", strlen("no-")) == 0;
    const struct option_row *option = option_find(negated ? name + strlen("no-") : name);

    if (!option || (negated && (option->kind != KIND_BOOL || value)))
        return usage_error(parser->invocation, "there is no flag --%s.", name);
    if (option->kind == KIND_BOOL && !value)
        value = negated ? "off" : "on";
    value = take_value(parser, value);
    if (!value)
        return usage_error(parser->invocation, "--%s needs a value.", name);
    parser->settings[option - option_table] = value;
    return 0;
}

static int parse_long_flag(struct parser *parser, const char *word)
{
    struct invocation *invocation = parser->invocation;
    const struct flag *flags = invocation->command->flags;
    const char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : NULL;
    char name[OPTION_NAME_MAX];

    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    for (int i = 0; i < FLAGS_MAX && flags[i].name; i++) {
        if (strcmp(name, flags[i].name) != 0)
            continue;
        if (!flags[i].value && value)
            return usage_error(invocation, "--%s takes no value.", name);
        invocation->values[i] = flags[i].value ? take_value(parser, value) : "";
        return invocation->values[i] ? 0 : usage_error(invocation, "--%s needs a value.", name);
    }
    if (strcmp(name, "help") == 0) {
        parser->help = true;
        return 0;
    }
    if (strcmp(name, "config") != 0)
        return parse_setting(parser, name, value);
    value = take_value(parser, value);
    if (!value)
        return usage_error(invocation, "--config needs a file.");
    setenv("UNIVISTOR_CONFIG", value, 1);
    return 0;
}

/* Gathers the arguments at the front of the words, which it overwrites. */
static int parse_words(struct parser *parser)
{
    struct invocation *invocation = parser->invocation;
    bool flags_over = false;
    int status = 0;

    invocation->arguments = parser->next;
    while (*parser->next && status == 0) {
        char *word = *parser->next++;

        if (flags_over || word[0] != '-' || !word[1]) {
            invocation->arguments[invocation->count++] = word;
            flags_over = flags_over || invocation->command->wraps_program;
        } else if (strcmp(word, "--") == 0) {
            flags_over = true;
        } else {
            status = word[1] == '-' ? parse_long_flag(parser, word + 2) : parse_letters(parser, word + 1);
        }
    }
    invocation->arguments[invocation->count] = NULL;
    return status;
}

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
        /* A folder is passed on as it was resolved here; a share of memory is each node's to work out. */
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
    const char *setting_flags[OPTION_COUNT] = {0};
    struct parser parser = {.invocation = &invocation, .next = words, .settings = setting_flags};

    invocation.command = command;

    int status = parse_words(&parser);

    if (status)
        return status;
    if (parser.help) {
        help_print_command(command);
        return EXIT_SUCCESS;
    }
    if (invocation.count < command->least_arguments)
        return usage_error(&invocation, "an argument is missing.");
    if (command->most_arguments != ANY_NUMBER && invocation.count > command->most_arguments)
        return usage_error(&invocation, "unexpected argument '%s'.", words[command->most_arguments]);

    int error = strcmp(command->name, "help") == 0 ? 0 : load_settings(&invocation.settings, setting_flags);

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

    return command ? invoke(command, words + 1) : EXIT_USAGE;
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
