/* `univistor env`: changes its own environment, and prints the commands that do the same in a shell. */
#include "cli/command.h"
#include "cli/environment.h"
#include "cli/output.h"
#include "common/fatal.h"
#include "common/option_table.h"

#include <stdio.h>

enum syntax { SYNTAX_SH, SYNTAX_CSH };

static const struct {
    const char *name;
    enum syntax syntax;
} shells[] = {{"sh", SYNTAX_SH},  {"bash", SYNTAX_SH}, {"dash", SYNTAX_SH}, {"ksh", SYNTAX_SH},
              {"zsh", SYNTAX_SH}, {"csh", SYNTAX_CSH}, {"tcsh", SYNTAX_CSH}};

/* The script is held back until it is complete, so that a shell never evaluates only a part of it. */
struct script {
    enum syntax syntax;
    FILE *out;
    int error;
};

static bool find_syntax(const char *shell, enum syntax *syntax)
{
    for (size_t i = 0; i < sizeof shells / sizeof *shells; i++) {
        if (strcmp(basename(shell), shells[i].name) == 0) {
            *syntax = shells[i].syntax;
            return true;
        }
    }
    return false;
}

/* csh's `eval` joins the lines, and its quotes do not stop history substitution. */
static void print_for_csh(struct script *script, const char *variable, const char *value)
{
    fprintf(script->out, value ? "setenv %s " : "unsetenv %s", variable);
    if (value)
        print_quoted(script->out, value, "'!\\ ");
    fputs(";\n", script->out);
    if (value && strchr(value, '\n'))
        script->error =
            explain(-EINVAL, "%s holds a line break, which csh cannot evaluate. Take it out.", variable);
}

static void print_variable(struct script *script, const char *variable)
{
    const char *value = getenv(variable);

    if (script->syntax == SYNTAX_CSH) {
        print_for_csh(script, variable, value);
        return;
    }
    fprintf(script->out, value ? "export %s=" : "unset %s", variable);
    if (value)
        print_quoted(script->out, value, "'");
    fputc('\n', script->out);
}

static int print_enabling(struct script *script, const struct settings *settings)
{
    int error = environment_enable(settings, "env");

    if (error)
        return error;

    const char *preloaded = getenv("LD_PRELOAD");
    const bool needs_path = preloaded && *preloaded != '/';

    for (const char *const *variable = environment_variables; *variable; variable++) {
        if (getenv(*variable) && (needs_path || strcmp(*variable, "LD_LIBRARY_PATH") != 0))
            print_variable(script, *variable);
    }
    if (getenv("UNIVISTOR_CONFIG"))
        print_variable(script, "UNIVISTOR_CONFIG");
    for (const struct option_row *option = option_table; option->name; option++) {
        char variable[OPTION_NAME_MAX];

        option_variable(option, variable);
        if (option_source(settings, option) == SOURCE_FLAG && option != &option_table[OPTION_INDEX_instance])
            print_variable(script, variable);
    }
    return 0;
}

static int print_restoring(struct script *script)
{
    char **before = NULL;
    size_t count = 0;

    while (environment_variables[count]) {
        const char *value = getenv(environment_variables[count]);

        APPEND(before, count, value ? must_have(strdup(value)) : NULL);
    }

    int error = environment_restore();

    for (size_t i = 0; i < count; i++) {
        const char *value = getenv(environment_variables[i]);

        if (before[i] && (!value || strcmp(value, before[i]) != 0))
            print_variable(script, environment_variables[i]);
        free(before[i]);
    }
    free(before);
    return error;
}

static int run_env(struct invocation *invocation)
{
    const char *shell = flag_value(invocation, "shell");
    struct script script = {.syntax = SYNTAX_SH};
    char *text = NULL;
    size_t length = 0;

    if (shell && !find_syntax(shell, &script.syntax))
        return usage_error(invocation, "--shell cannot be '%s': give sh, bash, dash, ksh, zsh, csh or tcsh.",
                           shell);
    script.out = open_memstream(&text, &length);
    if (!script.out)
        return fail(-ENOMEM);

    int error = flag_given(invocation, "unset") ? print_restoring(&script)
                                                : print_enabling(&script, &invocation->settings);

    if (fclose(script.out) != 0 && !error)
        error = -ENOMEM;
    error = error ? error : script.error;
    if (!error)
        fwrite(text, 1, length, stdout);
    free(text);
    return error ? fail(error) : EXIT_SUCCESS;
}

const struct command env_command = {
    .name = "env",
    .summary = "Print the shell commands that turn the driver on, or off again",
    .details =
        "Use it as eval \"$(univistor env)\". It keeps what LD_PRELOAD already holds, and also exports "
        "each setting that is given as a flag. --unset leaves those settings, so that `univistor stop` finds "
        "the servers.\n"
        "The shell itself gets no guard, so a program then ends only when its closed files are on disk, "
        "unless "
        "UNIVISTOR_WAIT_AT_EXIT is off.",
    .flags = {{"unset", NULL, "Take out what `univistor env` added, and keep your own entries", 0},
              {"shell", "NAME", "Print for csh or tcsh; the default suits sh, bash, dash, ksh and zsh", 0}},
    .run = run_env,
};
