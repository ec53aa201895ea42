#include "common/option_table.h"

#include "common/log.h"
#include "common/mark.h"
#include "common/paths.h"
#include "common/text_file.h"
#include "common/value.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PREFIX "UNIVISTOR_"
#define FIELD(name) offsetof(struct settings, name)

const struct option_row option_table[] = {
#define OPTION(name, kind, fallback, help)                                                                   \
    {#name, KIND_##kind, fallback, help, FIELD(name), FIELD(source.name)},
#include "common/options.def"
#undef OPTION
    {0},
};

#define LONGEST_POOL_NAME 15

/* Each list of names is in the order of its enum. */
static const char *const tiers[] = {"dram", "ssd", "bb", NULL};
static const char *const flush_modes[] = {"async", "sync", "manual", "off", NULL};
static const char *const consistencies[] = {"posix", "sync", "close", NULL};
static const char *const scheduler_modes[] = {"auto", "on", "off", NULL};
static const char *const stripings[] = {"auto", "off", NULL};
static const char *const booleans[] = {"off", "on", NULL};

static const struct {
    const char *const *choices;
    const char *wanted;
} kinds[] = {
    [KIND_TEXT] = {NULL, "a text of at most 1023 bytes"},
    [KIND_BOOL] = {booleans, "on or off"},
    [KIND_SIZE] = {NULL, "a size such as 512M or 1.5G"},
    [KIND_COUNT] = {NULL, "a whole number such as 8"},
    [KIND_SECONDS] = {NULL, "a time such as 30, 0.5 or 10min"},
    [KIND_TIER] = {tiers, "dram, ssd or bb"},
    [KIND_FLUSH] = {flush_modes, "async, sync, manual or off"},
    [KIND_CONSISTENCY] = {consistencies, "posix, sync or close"},
    [KIND_SCHEDULER] = {scheduler_modes, "auto, on or off"},
    [KIND_STRIPING] = {stripings, "auto or off"},
};

const char *tier_name(enum tier tier)
{
    return tier == TIER_PFS ? "pfs" : tiers[tier];
}

const char *flush_mode_name(enum flush_mode mode)
{
    return flush_modes[mode];
}

const char *consistency_name(enum consistency consistency)
{
    return consistencies[consistency];
}

const struct option_row *option_find(const char *name)
{
    char plain[OPTION_NAME_MAX];
    size_t length = strlen(name);

    if (length >= sizeof plain)
        return NULL;
    for (size_t i = 0; i <= length; i++)
        plain[i] = (char)(name[i] == '-' || name[i] == ' ' || name[i] == '.' ? '_' : name[i]);
    name = plain;
    if (strncasecmp(name, PREFIX, strlen(PREFIX)) == 0)
        name += strlen(PREFIX);
    else if (strcasecmp(name, "enable_workflow") == 0)
        name = "workflow";
    for (const struct option_row *option = option_table; option->name; option++)
        if (strcasecmp(name, option->name) == 0)
            return option;
    return NULL;
}

void option_variable(const struct option_row *option, char variable[OPTION_NAME_MAX])
{
    snprintf(variable, OPTION_NAME_MAX, PREFIX "%s", option->name);
    for (char *c = variable; *c; c++)
        if (*c >= 'a' && *c <= 'z')
            *c += 'A' - 'a';
}

const char *const *option_choices(const struct option_row *option)
{
    return kinds[option->kind].choices;
}

const void *option_value(const struct settings *settings, const struct option_row *option)
{
    return (const char *)settings + option->offset;
}

enum setting_source option_source(const struct settings *settings, const struct option_row *option)
{
    return *(const enum setting_source *)((const char *)settings + option->source_offset);
}

static void format_exact_size(uint64_t bytes, setting_TEXT text)
{
    static const char *const units[] = {"", "K", "M", "G", "T"};
    int unit = 0;

    for (; bytes > 0 && bytes % 1024 == 0 && unit < 4; unit++)
        bytes /= 1024;
    snprintf(text, sizeof(setting_TEXT), "%" PRIu64 "%s", bytes, units[unit]);
}

void option_format(const struct settings *settings, const struct option_row *option, setting_TEXT text)
{
    const void *value = option_value(settings, option);

    if (option->kind == KIND_TEXT) {
        snprintf(text, sizeof(setting_TEXT), "%s", (const char *)value);
    } else if (option->kind == KIND_SIZE) {
        format_exact_size(*(const uint64_t *)value, text);
    } else if (option->kind == KIND_COUNT) {
        snprintf(text, sizeof(setting_TEXT), "%" PRIu64, *(const uint64_t *)value);
    } else if (option->kind == KIND_SECONDS && isinf(*(const double *)value)) {
        snprintf(text, sizeof(setting_TEXT), "none");
    } else if (option->kind == KIND_SECONDS) {
        uint64_t ms = (uint64_t)(*(const double *)value * 1000 + 0.5);

        snprintf(text, sizeof(setting_TEXT), "%" PRIu64 "%s", ms % 1000 ? ms : ms / 1000,
                 ms % 1000 ? "ms" : "");
    } else {
        unsigned choice = option->kind == KIND_BOOL ? *(const bool *)value : *(const unsigned *)value;

        snprintf(text, sizeof(setting_TEXT), "%s", option_choices(option)[choice]);
    }
}

static bool parse_choice(const char *const *choices, const char *text, unsigned *choice)
{
    bool on;

    for (unsigned i = 0; choices[i]; i++) {
        /* Where "off" is a choice, so is "0" or "false". */
        if (strcasecmp(text, choices[i]) == 0 ||
            (parse_bool(text, &on) && strcmp(choices[i], booleans[on]) == 0)) {
            *choice = i;
            return true;
        }
    }
    return false;
}

/* An instance's name becomes part of a folder's name and of every mark. */
static bool is_instance_name(const char *text)
{
    for (const char *c = text; *c; c++)
        if (*c == '/' || (unsigned char)*c <= ' ' || *c == 0x7f)
            return false;
    return strlen(text) < INSTANCE_NAME_MAX;
}

static bool has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text);

    return length >= strlen(suffix) && strcasecmp(text + length - strlen(suffix), suffix) == 0;
}

/* Folders are kept absolute, because the application may change its working folder. */
static bool parse_folder(const char *text, setting_TEXT folder)
{
    const char *home = getenv("HOME");
    char base[PATH_MAX] = "";
    char path[2 * PATH_MAX];

    if (text[0] == '~' && (text[1] == '/' || !text[1]) && home)
        snprintf(path, sizeof path, "%s%s", home, text + 1);
    else if (*text && *text != '/' && getcwd(base, sizeof base))
        snprintf(path, sizeof path, "%s/%s", base, text);
    else
        snprintf(path, sizeof path, "%s", text);

    size_t length = strlen(path);

    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
    if (length >= sizeof(setting_TEXT))
        return false;
    memcpy(folder, path, length + 1);
    return true;
}

static bool parse_folders(const char *text, setting_TEXT folders)
{
    char given[PATH_MAX];
    setting_TEXT folder;
    setting_TEXT all = "";
    size_t length = 0;

    for (int count = 0; path_list_next(&text, given); count++) {
        if (count == MOST_DEFERRED || !parse_folder(text_trim(given), folder) || strpbrk(folder, ",:"))
            return false;
        length += (size_t)snprintf(all + length, sizeof all - length, "%s%s", count ? "," : "", folder);
        if (length >= sizeof all)
            return false;
    }
    memcpy(folders, all, length + 1);
    return true;
}

static bool parse_value(struct settings *settings, const struct option_row *option, char *text)
{
    void *field = (char *)settings + option->offset;

    if (option->offset == FIELD(instance) && !is_instance_name(text))
        return false;
    if (option->offset == FIELD(dram_size)) {
        if (!parse_size(text, field))
            return parse_percent(text, &settings->dram_fraction);
        settings->dram_fraction = 0;
        return true;
    }
    if (option->offset == FIELD(max_lag) && (strcasecmp(text, "none") == 0 || strcasecmp(text, "off") == 0)) {
        settings->max_lag = INFINITY;
        return true;
    }
    if (has_suffix(option->name, "_dir") || (option->offset == FIELD(on_flush) && strchr(text, '/')))
        return parse_folder(text, field);
    if (option->offset == FIELD(defer))
        return parse_folders(text, field);
    if (option->offset == FIELD(stripe_pool) && (strlen(text) > LONGEST_POOL_NAME || strpbrk(text, "./ \t")))
        return false;
    if (option->offset == FIELD(copies) && strcmp(text, "1") != 0 && strcmp(text, "2") != 0)
        return false;
    if (has_suffix(option->name, "_rate") && has_suffix(text, "/s"))
        text[strlen(text) - strlen("/s")] = '\0';
    switch (option->kind) {
    case KIND_TEXT:
        memcpy(field, text, strlen(text) + 1);
        return true;
    case KIND_BOOL:
        return parse_bool(text, field);
    case KIND_SIZE:
        return parse_size(text, field);
    case KIND_COUNT:
        return parse_count(text, field);
    case KIND_SECONDS:
        return parse_seconds(text, field);
    default:
        return parse_choice(option_choices(option), text, field);
    }
}

static const char *wanted(const struct option_row *option)
{
    if (option->offset == FIELD(instance))
        return "a name of at most 63 bytes, without spaces or slashes";
    if (option->offset == FIELD(stripe_pool))
        return "a pool's name of at most 15 bytes, without its file system's";
    if (option->offset == FIELD(dram_size))
        return "a size such as 512M or 1.5G, or a share of memory such as 25%";
    if (option->offset == FIELD(max_lag))
        return "a time such as 90 or 10min, or none";
    if (option->offset == FIELD(copies))
        return "1 or 2";
    if (option->offset == FIELD(defer))
        return "up to 8 folders, of 1,023 bytes in all, whose whole paths have no comma or colon";
    return kinds[option->kind].wanted;
}

int option_set(struct settings *settings, const struct option_row *option, const char *label,
               const char *text, enum setting_source source)
{
    setting_TEXT copy;

    if ((size_t)snprintf(copy, sizeof copy, "%s", text) >= sizeof copy ||
        !parse_value(settings, option, text_trim(copy)))
        return explain(-EINVAL, "%s cannot be '%.200s': give %s.", label, text, wanted(option));
    *(enum setting_source *)((char *)settings + option->source_offset) = source;
    return 0;
}
