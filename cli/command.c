#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND(name) extern const struct command name##_command;
#include "cli/commands.def"
#undef COMMAND

const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "cli/commands.def"
#undef COMMAND
    NULL,
};

/* Whether one letter added, dropped or changed, or two swapped, turns one word into the other. */
static bool one_slip_apart(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= 1;
    return strcmp(a + 1, b) == 0 || strcmp(a, b + 1) == 0 || strcmp(a + 1, b + 1) == 0 ||
           (a[0] == b[1] && a[1] == b[0] && strcmp(a + 2, b + 2) == 0);
}

const struct command *command_find(const char *name)
{
    const char *similar = NULL;

    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp(name, (*command)->name) == 0)
            return *command;
        if (!similar && one_slip_apart(name, (*command)->name))
            similar = (*command)->name;
    }
    if (similar)
        log_warning("there is no command '%s'. Did you mean '%s'?", name, similar);
    else
        log_warning("there is no command '%s'. `univistor --help` lists them.", name);
    return NULL;
}

const char *flag_value(const struct invocation *invocation, const char *name)
{
    const struct flag *flags = invocation->command->flags;

    for (int i = 0; i < FLAGS_MAX && flags[i].name; i++)
        if (strcmp(flags[i].name, name) == 0)
            return invocation->values[i];
    return NULL;
}

bool flag_given(const struct invocation *invocation, const char *name)
{
    return flag_value(invocation, name) != NULL;
}

int fail(int error)
{
    fflush(stdout);
    log_warning("%s", explanation(error));
    return EXIT_FAILURE;
}

int usage_error(const struct invocation *invocation, const char *format, ...)
{
    const struct command *command = invocation->command;
    char text[EXPLANATION_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_warning("%s\nUsage: univistor %s [FLAG...] %s\n`univistor %s --help` says more.", text, command->name,
                command->usage ? command->usage : "", command->name);
    return EXIT_USAGE;
}
