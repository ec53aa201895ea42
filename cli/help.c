#include "cli/help.h"

#include "common/option_table.h"

#include <stdlib.h>
#include <string.h>

#define WIDTH 100
#define LABEL_MAX 128
#define EACH_FLAG(flag, command)                                                                             \
    for ((flag) = (command)->flags; (flag) < (command)->flags + FLAGS_MAX && (flag)->name; (flag)++)

static const char *usage_of(const struct command *command)
{
    return command->usage ? command->usage : "";
}

static const char *flag_label(const struct flag *flag, char label[LABEL_MAX])
{
    char letter[] = {'-', flag->letter, ',', ' ', '\0'};

    snprintf(label, LABEL_MAX, "%s--%s%s%s", flag->letter ? letter : "", flag->name, flag->value ? " " : "",
             flag->value ? flag->value : "");
    return label;
}

static const char *option_flag(const struct option_row *option, char label[LABEL_MAX])
{
    snprintf(label, LABEL_MAX, "--%s", option->name);
    for (char *c = strchr(label, '_'); c; c = strchr(c, '_'))
        *c = '-';
    return label;
}

static const char *option_values(const struct option_row *option, const char *separator, char text[LABEL_MAX])
{
    static const char *const names[] = {
        [KIND_TEXT] = "text", [KIND_SIZE] = "size", [KIND_COUNT] = "number", [KIND_SECONDS] = "time"};
    const char *const *choices = option_choices(option);
    int length = 0;

    if (!choices)
        return strstr(option->name, "_dir") ? "folder" : names[option->kind];
    for (int i = 0; choices[i]; i++)
        length +=
            snprintf(text + length, (size_t)(LABEL_MAX - length), "%s%s", i ? separator : "", choices[i]);
    return text;
}

static void print_wrapped(const char *text)
{
    for (int column = 0; *text; text += *text != '\0') {
        int length = (int)strcspn(text, " \n");

        if (column > 0) {
            putchar(column + length < WIDTH ? ' ' : '\n');
            column = column + length < WIDTH ? column + 1 : 0;
        }
        column += printf("%.*s", length, text);
        text += length;
        if (*text != ' ') {
            putchar('\n');
            column = 0;
        }
    }
}

void help_print_overview(FILE *out)
{
    fputs("Usage: univistor COMMAND [FLAG...] [ARGUMENT...]\n"
          "Caches the MPI-IO of unchanged programs in memory, and flushes it to disk behind them.\n\n"
          "  univistor run -- mpirun -n 64 ./sim\n\nCommands:\n",
          out);
    for (const struct command *const *command = commands; *command; command++)
        fprintf(out, "  %-14s%s\n", (*command)->name, (*command)->summary);
    fputs("\n`univistor help COMMAND` describes one, `univistor help settings` lists the settings,\n"
          "and `univistor --version` prints the version.\n",
          out);
}

void help_print_command(const struct command *command)
{
    const struct flag *flag;
    char label[LABEL_MAX];

    printf("Usage: univistor %s [FLAG...] %s\n%s.\n\n", command->name, usage_of(command), command->summary);
    if (command->details) {
        print_wrapped(command->details);
        putchar('\n');
    }
    puts("Flags:");
    EACH_FLAG (flag, command)
        printf("  %-24s %s\n", flag_label(flag, label), flag->help);
    printf("  %-24s %s\n", "--config FILE", "Read settings from this file");
    printf("  %-24s %s\n", "--SETTING VALUE", "Any of `univistor help settings`");
}

static void print_settings(void)
{
    char label[LABEL_MAX];
    char values[LABEL_MAX];

    puts("Each is a flag (--dram-size 2G), a variable (UNIVISTOR_DRAM_SIZE=2G) or a line of\n"
         "~/.config/univistor.conf (dram_size = 2G). The first of these wins.\n");
    for (const struct option_row *option = option_table; option->name; option++)
        printf("  %s %s%s%s%s\n      %s\n", option_flag(option, label), option_values(option, "|", values),
               *option->fallback ? " (default " : "", option->fallback, *option->fallback ? ")" : "",
               option->help);
}

static void print_markdown(void)
{
    char values[LABEL_MAX];

    puts("| Setting | Values | Default | Meaning |\n|---|---|---|---|");
    for (const struct option_row *option = option_table; option->name; option++) {
        const char *quote = *option->fallback ? "`" : "";

        printf("| `%s` | %s | %s%s%s | %s |\n", option->name, option_values(option, ", ", values), quote,
               option->fallback, quote, option->help);
    }
}

/* One line of troff: `macro` as it is, then the text with its special characters escaped. */
static void print_troff(const char *macro, const char *text)
{
    printf("%s\\&", macro);
    for (; *text; text++) {
        if (*text == '-' || *text == '\\')
            fputs(*text == '-' ? "\\-" : "\\e", stdout);
        else if (*text == '\n')
            fputs("\n.br\n\\&", stdout);
        else if (*text != '`')
            putchar(*text);
    }
    putchar('\n');
}

static void print_manual_sections(void)
{
    const struct flag *flag;
    char label[LABEL_MAX];
    char values[LABEL_MAX];
    char line[2 * LABEL_MAX];

    puts(".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++) {
        snprintf(line, sizeof line, "%s %s", (*command)->name, usage_of(*command));
        print_troff(".SS ", line);
        print_troff("", (*command)->summary);
        if ((*command)->details)
            print_troff(".PP\n", (*command)->details);
        EACH_FLAG (flag, *command) {
            print_troff(".TP\n.B ", flag_label(flag, label));
            print_troff("", flag->help);
        }
    }
    puts(".SH SETTINGS");
    for (const struct option_row *option = option_table; option->name; option++) {
        snprintf(line, sizeof line, "%s %s", option_flag(option, label), option_values(option, "|", values));
        print_troff(".TP\n.B ", line);
        print_troff("", option->help);
        snprintf(line, sizeof line, "(default %s)", option->fallback);
        if (*option->fallback)
            print_troff("", line);
    }
}

/* What the shell may complete: the commands, a command's flags, or the values of a setting's flag. */
static void print_words(const char *topic)
{
    const struct option_row *chosen = topic && strncmp(topic, "--", 2) == 0 ? option_find(topic + 2) : NULL;
    const struct flag *flag;
    char label[LABEL_MAX];

    if (chosen) {
        if (option_choices(chosen) && chosen->kind != KIND_BOOL)
            puts(option_values(chosen, "\n", label));
        return;
    }
    for (const struct command *const *command = commands; *command; command++) {
        if (!topic)
            puts((*command)->name);
        if (!topic || strcmp(topic, (*command)->name) != 0)
            continue;
        puts("--help\n--config");
        EACH_FLAG (flag, *command)
            printf("--%s\n", flag->name);
        for (const struct option_row *option = option_table; option->name; option++)
            puts(option_flag(option, label));
    }
}

static int run_help(struct invocation *invocation)
{
    const char *topic = invocation->arguments[0];

    if (flag_given(invocation, "words")) {
        print_words(topic);
    } else if (flag_given(invocation, "man")) {
        print_manual_sections();
    } else if (flag_given(invocation, "markdown")) {
        print_markdown();
    } else if (!topic) {
        help_print_overview(stdout);
    } else if (strcmp(topic, "settings") == 0) {
        print_settings();
    } else {
        const struct command *command = command_find(topic);

        if (!command)
            return EXIT_USAGE;
        help_print_command(command);
    }
    return EXIT_SUCCESS;
}

const struct command help_command = {
    .name = "help",
    .usage = "[COMMAND|settings]",
    .summary = "Describe a command, or list the settings",
    .flags = {{"man", NULL, "Print the commands and settings as troff", 0},
              {"markdown", NULL, "Print the settings as a Markdown table", 0},
              {"words", NULL, "Print the words that a shell may complete", 0}},
    .most_arguments = 1,
    .run = run_help,
};
