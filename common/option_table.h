/* The rows of options.def at run time, for whatever lists or prints settings. */
#pragma once

#include "common/settings.h"

#include <stddef.h>

#define OPTION_NAME_MAX 64

enum option_kind {
    KIND_TEXT,
    KIND_BOOL,
    KIND_SIZE,
    KIND_COUNT,
    KIND_SECONDS,
    KIND_TIER,
    KIND_FLUSH,
    KIND_CONSISTENCY,
    KIND_SCHEDULER,
    KIND_STRIPING,
};

struct option_row {
    const char *name;
    enum option_kind kind;
    const char *fallback;
    const char *help;
    size_t offset; /* Both offsets are into `struct settings`. */
    size_t source_offset;
};

enum {
#define OPTION(name, kind, fallback, help) OPTION_INDEX_##name,
#include "common/options.def"
#undef OPTION
    OPTION_COUNT
};

/* Ends with a row whose name is NULL. */
extern const struct option_row option_table[];

/* Finds an option under any spelling: "dram_size", "dram-size", "UNIVISTOR_DRAM_SIZE". NULL if unknown. */
const struct option_row *option_find(const char *name);

/* Writes "UNIVISTOR_" and the name in capitals. */
void option_variable(const struct option_row *option, char variable[OPTION_NAME_MAX]);

/* The words that the option takes, ending in NULL; or NULL if it takes a number or any text. */
const char *const *option_choices(const struct option_row *option);

/* The field, of the type that the kind names. */
const void *option_value(const struct settings *settings, const struct option_row *option);
enum setting_source option_source(const struct settings *settings, const struct option_row *option);

/* The value as a text that `settings_set` reads back. */
void option_format(const struct settings *settings, const struct option_row *option, setting_TEXT text);

/* Like `settings_set`, but leaves a `dram_size` given in percent for the caller to work out. The explanation
 * calls the option `label`. */
int option_set(struct settings *settings, const struct option_row *option, const char *label,
               const char *text, enum setting_source source);
