/* What a command of `univistor` is. To add one, define a `struct command` and name it in commands.def:
 * its flags, `--help`, the man page and the completion follow. */
#pragma once

#include "common/log.h"
#include "common/settings.h"

#include <stdbool.h>

#define EXIT_USAGE 2
#define FLAGS_MAX 16
#define ANY_NUMBER (-1)

struct flag {
    const char *name;  /* Without the dashes. */
    const char *value; /* How the help calls its value; NULL for a switch. */
    const char *help;
    char letter; /* The short form, or 0. */
};

// clang-format off
#define JSON_FLAG {"json", NULL, "Print JSON", 0}
// clang-format on

struct invocation {
    const struct command *command;
    struct settings settings; /* With the flags, which are exported too, so that children see the same. */
    char **arguments;         /* What is not a flag; ends in NULL. */
    int count;
    const char *values[FLAGS_MAX];
};

struct command {
    const char *name;
    const char *usage;   /* Its arguments, such as "[PATH...]". */
    const char *summary; /* One line, with no full stop. */
    const char *details; /* Sentences for `--help` and the man page, not wrapped; or NULL. */
    struct flag flags[FLAGS_MAX];
    int least_arguments;
    int most_arguments;                        /* Or ANY_NUMBER. */
    bool wraps_program;                        /* Flags end at the first argument. */
    int (*run)(struct invocation *invocation); /* Returns the exit status. */
};

/* Ends in NULL. */
extern const struct command *const commands[];

/* NULL, after saying so, if there is none of that name. */
const struct command *command_find(const char *name);

/* The value of one of the command's own flags; "" for a switch; NULL if it was not given. */
const char *flag_value(const struct invocation *invocation, const char *name);
bool flag_given(const struct invocation *invocation, const char *name);

/* Each prints its complaint, and returns the exit status for it. `fail` takes a -errno, and prints its
 * `explanation`. */
int fail(int error);
int usage_error(const struct invocation *invocation, const char *format, ...) PRINTF_LIKE(2);
