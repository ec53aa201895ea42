#include "common/settings.h"
#include "common/text.h"

#include "common/log.h"
#include "common/mark.h"
#include "common/memory_limit.h"
#include "common/option_table.h"
#include "common/range.h"
#include "common/settings_file.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <math.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define STORAGE_DRAM_FRACTION 0.75 /* A storage node has no ranks to leave memory to. */

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* Looks variables up by name, so that the order of the environment cannot matter. */
static int load_environment(struct settings *settings)
{
    const char *value = variable("ENABLE_WORKFLOW");
    int error = 0;

    if (value)
        error = option_set(settings, option_find("workflow"), "ENABLE_WORKFLOW", value, SOURCE_ENVIRONMENT);
    for (const struct option_row *option = option_table; option->name && !error; option++) {
        char name[OPTION_NAME_MAX];

        option_variable(option, name);
        value = variable(name);
        if (value)
            error = option_set(settings, option, name, value, SOURCE_ENVIRONMENT);
    }
    return error;
}

static void warn_of_unknown_variables(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char name[2 * OPTION_NAME_MAX];
        char known[OPTION_NAME_MAX] = "";

        if (!starts_with(*entry, "UNIVISTOR_") || starts_with(*entry, "UNIVISTOR_TEST_") ||
            starts_with(*entry, "UNIVISTOR_INTERNAL_") || starts_with(*entry, "UNIVISTOR_CONFIG="))
            continue;
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);

        const struct option_row *option = option_find(name);

        if (option)
            option_variable(option, known);
        if (strcmp(name, known) != 0)
            log_warning("ignoring %s: there is no such setting. `univistor config` lists them.", name);
    }
}

static void name_instance(setting_TEXT instance)
{
    static const char *const job_ids[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "COBALT_JOBID"};
    const char *id = NULL;

    for (size_t i = 0; i < sizeof job_ids / sizeof *job_ids && !id; i++)
        id = variable(job_ids[i]);
    snprintf(instance, INSTANCE_NAME_MAX, "%s", id ? id : "default");
    for (char *c = instance; *c; c++)
        if (*c == '/' || (unsigned char)*c <= ' ')
            *c = '_';
}

static void choose_state_dir(setting_TEXT folder)
{
    const char *state = variable("XDG_STATE_HOME");
    const char *home = variable("HOME");
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];

    if (!state && !home && getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        home = found->pw_dir;
    if (state)
        snprintf(folder, sizeof(setting_TEXT), "%s/univistor", state);
    else if (home && access(home, W_OK) == 0)
        snprintf(folder, sizeof(setting_TEXT), "%s/.local/state/univistor", home);
    else
        snprintf(folder, sizeof(setting_TEXT), "/var/tmp/univistor-state-%u", (unsigned)geteuid());
}

/* A quarter of the free space is left alone: MPI keeps its own shared memory in the same file system. */
static uint64_t share_of_memory(double fraction, const char *run_dir)
{
    uint64_t size = (uint64_t)(fraction * (double)memory_limit());
    struct statfs space;

    if (statfs(run_dir, &space) == 0 && space.f_blocks > 0)
        size = min_u64(size, (uint64_t)space.f_bavail * (uint64_t)space.f_bsize / 4 * 3);
    return round_down(size, 2 * MIB);
}

static bool is_storage_host(const struct settings *settings)
{
    char host[HOST_NAME_MAX + 1] = "";

    return *settings->storage_hosts && gethostname(host, sizeof host) == 0 &&
           pattern_list_matches_host(settings->storage_hosts, host);
}

static void work_out_defaults(struct settings *settings)
{
    const char *entry = variable(ENTRY_VARIABLE);

    /* The shell that ran `univistor env` has no guard, so it would see the files as the disk has them. */
    if (settings->source.wait_at_exit == SOURCE_DEFAULT)
        settings->wait_at_exit = entry && strcmp(entry, "env") == 0 && !settings->workflow;
    if (!settings->instance[0])
        name_instance(settings->instance);
    if (!settings->state_dir[0])
        choose_state_dir(settings->state_dir);
    if (settings->source.dram_size == SOURCE_DEFAULT && is_storage_host(settings))
        settings->dram_fraction = STORAGE_DRAM_FRACTION;
    if (settings->dram_fraction > 0)
        settings->dram_size = share_of_memory(settings->dram_fraction, settings->run_dir);
}

int settings_load(struct settings *settings, bool warn)
{
    memset(settings, 0, sizeof *settings);
    for (const struct option_row *option = option_table; option->name; option++)
        option_set(settings, option, option->name, option->fallback, SOURCE_DEFAULT);

    int error = settings_files_load(settings, warn);

    if (!error)
        error = load_environment(settings);
    if (warn)
        warn_of_unknown_variables();
    work_out_defaults(settings);
    return error;
}

int settings_set(struct settings *settings, const char *name, const char *text, enum setting_source source)
{
    const struct option_row *option = option_find(name);

    if (!option)
        return explain(-ENOENT, "there is no setting '%.200s'. `univistor config` lists them.", name);

    int error = option_set(settings, option, name, *text ? text : option->fallback, source);

    /* A hint is for one file, and set at each open: it cannot change what is worked out. */
    if (!error && source != SOURCE_HINT)
        work_out_defaults(settings);
    return error;
}

bool settings_allow_drafts(const struct settings *settings)
{
    return settings->flush != FLUSH_SYNC && settings->tier == TIER_DRAM && !settings->laminate &&
           !settings->workflow && (settings->flush == FLUSH_OFF || settings->copies == 1) &&
           (settings->flush != FLUSH_ASYNC || isinf(settings->max_lag));
}

bool is_setting_variable(const char *entry)
{
    return starts_with(entry, "UNIVISTOR_") || starts_with(entry, "ENABLE_WORKFLOW=") ||
           starts_with(entry, "XDG_STATE_HOME=") || starts_with(entry, "XDG_CONFIG_HOME=");
}

static bool matches_path(const char *pattern, const char *path)
{
    const char *slash = strrchr(path, '/');

    return fnmatch(pattern, slash && !strchr(pattern, '/') ? slash + 1 : path, 0) == 0;
}

static bool any_matches(const char *patterns, const char *name, bool (*matches)(const char *, const char *))
{
    while (*patterns) {
        size_t length = 0;
        setting_TEXT copy;

        /* A separator stands for itself in brackets, as in [[:digit:]], and after a backslash. */
        for (int depth = 0; patterns[length] && (depth > 0 || !strchr(",:", patterns[length])); length++) {
            if (patterns[length] == '\\' && patterns[length + 1])
                length++;
            else
                depth += (patterns[length] == '[') - (patterns[length] == ']' && depth > 0);
        }
        snprintf(copy, sizeof copy, "%.*s", (int)length, patterns);

        const char *pattern = text_trim(copy);

        if (*pattern && matches(pattern, name))
            return true;
        patterns += length + (patterns[length] != '\0');
    }
    return false;
}

bool pattern_list_matches(const char *patterns, const char *path)
{
    return any_matches(patterns, path, matches_path);
}

/* Matches a range of hosts as Slurm writes it: node[08-11,15]. A number has as many digits as the first of
 * its range, or more. */
static bool is_in_host_range(const char *pattern, const char *host)
{
    const size_t prefix = strcspn(pattern, "[");
    const char *suffix = strchr(pattern, ']') + 1;

    for (char *at = (char *)pattern + prefix; at + 1 < suffix && strncmp(pattern, host, prefix) == 0;) {
        const int width = (int)strspn(++at, DIGITS);
        const unsigned long first = strtoul(at, &at, 10);
        const unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        const unsigned long number = strtoul(host + prefix, NULL, 10);
        char digits[HOST_NAME_MAX + 1];
        const size_t length = (size_t)snprintf(digits, sizeof digits, "%0*lu", width, number);

        if (width > 0 && number >= first && number <= last && length == strspn(host + prefix, DIGITS) &&
            fnmatch(suffix, host + prefix + length, 0) == 0)
            return true;
    }
    return false;
}

/* Brackets with a range of two digits or more make no sense as a class of characters. */
static bool matches_host(const char *pattern, const char *host)
{
    const char *inside = pattern + strcspn(pattern, "[*?");
    const size_t length = *inside == '[' ? strspn(++inside, DIGITS ",-") : 0;
    bool has_long_number = false;

    for (size_t i = 0; i < length; i++)
        has_long_number |= strspn(inside + i, DIGITS) > 1;
    return has_long_number && inside[length] == ']' && strcspn(inside, ",-") < length
               ? is_in_host_range(pattern, host)
               : fnmatch(pattern, host, 0) == 0;
}

bool pattern_list_matches_host(const char *patterns, const char *host)
{
    char short_name[HOST_NAME_MAX + 1];

    snprintf(short_name, sizeof short_name, "%.*s", (int)strcspn(host, "."), host);
    return any_matches(patterns, host, matches_host) || any_matches(patterns, short_name, matches_host);
}

struct path_forms {
    char given[2 * PATH_MAX];
    char folder[PATH_MAX];
    char resolved[2 * PATH_MAX];
};

static bool any_form_matches(const char *patterns, const char *path, struct path_forms *forms)
{
    if (path[0] != '/' && !getcwd(forms->folder, sizeof forms->folder))
        return false;
    snprintf(forms->given, sizeof forms->given, "%s%s%s", forms->folder, path[0] == '/' ? "" : "/", path);
    if (pattern_list_matches(patterns, forms->given))
        return true;

    char *slash = strrchr(forms->given, '/');
    if (!slash)
        return false;
    *slash = '\0';
    if (!realpath(forms->given, forms->folder))
        return false;
    snprintf(forms->resolved, sizeof forms->resolved, "%s/%s", forms->folder, slash + 1);
    return pattern_list_matches(patterns, forms->resolved);
}

/* Every open comes here, also on the small stack of a signal handler. */
bool pattern_list_matches_file(const char *patterns, const char *path)
{
    if (!strchr(patterns, '/'))
        return pattern_list_matches(patterns, path);
    struct path_forms *forms = calloc(1, sizeof *forms);
    const bool matches = forms && any_form_matches(patterns, path, forms);

    free(forms);
    return matches;
}
