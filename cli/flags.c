#include "cli/flags.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

/* A setting has up to four spellings: with dashes or with underscores, and a switch also with "no-". */
#define ROWS_MAX (FLAGS_MAX + 2 + 4 * OPTION_COUNT)

/* What getopt_long returns, besides a short flag's letter. An index is added to each of the last three. */
enum {
    CODE_ARGUMENT = 1,
    CODE_HELP = 256,
    CODE_CONFIG,
    CODE_OWN,
    CODE_SETTING = CODE_OWN + FLAGS_MAX,
    CODE_SETTING_OFF = CODE_SETTING + OPTION_COUNT,
};

/* A command's flags in the form that getopt_long takes. */
struct flag_table {
    char letters[sizeof "-:h" + 2 * (size_t)FLAGS_MAX];
    struct option rows[ROWS_MAX + 1];
    char names[ROWS_MAX][OPTION_NAME_MAX];
    size_t count;
};

static char *add_row(struct flag_table *table, const char *prefix, const char *name, int argument, int code)
{
    char *spelling = table->names[table->count];

    snprintf(spelling, OPTION_NAME_MAX, "%s%s", prefix, name);
    table->rows[table->count++] = (struct option){spelling, argument, NULL, code};
    return spelling;
}

static void add_setting(struct flag_table *table, const char *prefix, const char *name, int argument,
                        int code)
{
    char *dashed = add_row(table, prefix, name, argument, code);

    for (char *c = strchr(dashed, '_'); c; c = strchr(c, '_'))
        *c = '-';
    add_row(table, prefix, name, argument, code);
}

/* The command's own flags come first, so they win over a setting of the same name. */
static void fill_table(struct flag_table *table, const struct command *command)
{
    /* With '+', flags end at the first argument. With '-', arguments are returned where they stand, even
     * under POSIXLY_CORRECT. The ':' leaves the error messages to us. */
    char *letters = stpcpy(table->letters, command->wraps_program ? "+:" : "-:");

    for (int i = 0; i < FLAGS_MAX && command->flags[i].name; i++) {
        const struct flag *flag = &command->flags[i];

        add_row(table, "", flag->name, flag->value ? required_argument : no_argument, CODE_OWN + i);
        if (flag->letter)
            *letters++ = flag->letter;
        if (flag->letter && flag->value)
            *letters++ = ':';
    }
    *letters = 'h';
    add_row(table, "", "help", no_argument, CODE_HELP);
    add_row(table, "", "config", required_argument, CODE_CONFIG);
    for (int i = 0; i < OPTION_COUNT; i++) {
        const struct option_row *setting = &option_table[i];
        bool is_switch = setting->kind == KIND_BOOL;

        add_setting(table, "", setting->name, is_switch ? optional_argument : required_argument,
                    CODE_SETTING + i);
        if (is_switch)
            add_setting(table, "no-", setting->name, no_argument, CODE_SETTING_OFF + i);
    }
}

/* getopt_long also takes abbreviations. They are refused: a new flag or setting would break scripts that use
 * one, and `stop --dis` should not discard anything. */
static int check_long_flag(const struct invocation *invocation, const struct flag_table *table,
                           const char *name, int code)
{
    int length = (int)strcspn(name, "=");
    const struct option *row = table->rows;

    while (row->name && (strncmp(row->name, name, (size_t)length) != 0 || row->name[length]))
        row++;
    if (!row->name)
        return usage_error(invocation, "there is no flag --%.*s.", length, name);
    if (code == ':')
        return usage_error(invocation, "--%s needs a %s.", row->name,
                           row->val == CODE_CONFIG ? "file" : "value");
    return code == '?' ? usage_error(invocation, "--%s takes no value.", row->name) : 0;
}

static int check_short_flag(const struct invocation *invocation, int code)
{
    if (code == ':')
        return usage_error(invocation, "-%c needs a value.", optopt);
    return code == '?' ? usage_error(invocation, "there is no flag -%c.", optopt) : 0;
}

static int code_of_letter(const struct command *command, int letter)
{
    for (int i = 0; i < FLAGS_MAX; i++)
        if (command->flags[i].letter == letter)
            return CODE_OWN + i;
    return CODE_HELP;
}

/* getopt_long takes an optional value only after '='. The help shows `--workflow on` too. */
static const char *switch_value(char **words)
{
    const char *next = words[optind];

    return next && (strcmp(next, "on") == 0 || strcmp(next, "off") == 0) ? words[optind++] : "on";
}

static void take(int code, char **words, struct invocation *invocation, struct common_flags *common)
{
    if (code != CODE_ARGUMENT && code < CODE_HELP)
        code = code_of_letter(invocation->command, code);
    if (code == CODE_ARGUMENT)
        invocation->arguments[invocation->count++] = optarg;
    else if (code == CODE_HELP)
        common->help = true;
    else if (code == CODE_CONFIG)
        common->config = optarg;
    else if (code < CODE_SETTING)
        invocation->values[code - CODE_OWN] = optarg ? optarg : "";
    else if (code < CODE_SETTING_OFF)
        common->settings[code - CODE_SETTING] = optarg ? optarg : switch_value(words);
    else
        common->settings[code - CODE_SETTING_OFF] = "off";
}

int flags_parse(char **words, struct invocation *invocation, struct common_flags *common)
{
    struct flag_table table = {0};
    int count = 0;

    while (words[count])
        count++;
    fill_table(&table, invocation->command);
    invocation->arguments = words + 1;
    for (;;) {
        const char *word = words[optind];
        int code = getopt_long(count, words, table.letters, table.rows, NULL);

        if (code == -1)
            break;

        int status = strncmp(word, "--", 2) == 0 ? check_long_flag(invocation, &table, word + 2, code)
                                                 : check_short_flag(invocation, code);
        if (status)
            return status;
        take(code, words, invocation, common);
    }
    while (optind < count)
        invocation->arguments[invocation->count++] = words[optind++];
    invocation->arguments[invocation->count] = NULL;
    return 0;
}
