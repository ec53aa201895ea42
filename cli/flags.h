/* Reads a command's flags and arguments with getopt_long. Besides its own flags, every command takes --help,
 * --config and one flag for each setting. */
#pragma once

#include "cli/command.h"
#include "common/option_table.h"

/* What was given of the flags that all commands take. Starts out zeroed. */
struct common_flags {
    bool help;
    const char *config;
    const char *settings[OPTION_COUNT]; /* The text given for each row of the option table, or NULL. */
};

/* `words` starts with the command's name and ends in NULL. The arguments are gathered in it, over the flags.
 * Fills in the values and arguments of `invocation`, whose command is set. Returns 0, or EXIT_USAGE after
 * saying what is wrong. Call it once in a process. */
int flags_parse(char **words, struct invocation *invocation, struct common_flags *common);
