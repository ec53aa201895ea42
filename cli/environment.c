#include "cli/environment.h"

#include "cli/connection.h"
#include "cli/deferred.h"
#include "cli/installation.h"
#include "common/cache_switch.h"
#include "common/log.h"
#include "common/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The user may have had the same entry as ours, so a variable of this prefix notes each one that we add. */
#define ADDED "UNIVISTOR_INTERNAL_ADDED_"
#define NOTE_NAME_MAX 64

const char *const environment_variables[] = {"LD_LIBRARY_PATH",
                                             "LD_PRELOAD",
                                             DRIVER_VARIABLE,
                                             QUIET_SWITCH_VARIABLE,
                                             "ASAN_OPTIONS",
                                             "PNETCDF_HINTS",
                                             "UNIVISTOR_INSTANCE",
                                             POSIX_VARIABLE,
                                             ENTRY_VARIABLE,
                                             ADDED "LD_LIBRARY_PATH",
                                             ADDED "PNETCDF_HINTS",
                                             ADDED "UNIVISTOR_INSTANCE",
                                             ADDED "ASAN_OPTIONS",
                                             ADDED POSIX_VARIABLE,
                                             FORMER_DRIVER_VARIABLE,
                                             DEFERRED_VARIABLE,
                                             NULL};

static int set_variable(const char *variable, const char *value)
{
    return setenv(variable, value, 1) ? -ENOMEM : 0;
}

static int put_first(const char *variable, const char *entry, char separator)
{
    const char *rest = getenv(variable);
    char *value;

    if (!rest || !*rest)
        return set_variable(variable, entry);
    if (asprintf(&value, "%s%c%s", entry, separator, rest) < 0)
        return -ENOMEM;

    int error = set_variable(variable, value);

    free(value);
    return error;
}

static int put_first_and_note(const char *variable, const char *entry, char separator)
{
    char note[NOTE_NAME_MAX];

    snprintf(note, sizeof note, ADDED "%s", variable);

    int error = put_first(variable, entry, separator);

    return error ? error : set_variable(note, entry);
}

/* Takes out the first entry that matches, and leaves the rest as the user wrote it. Returns whether it did.
 */
static bool remove_entry(const char *variable, const char *separators,
                         bool (*matches)(const char *entry, const char *wanted), const char *wanted)
{
    const char *value = getenv(variable);
    char *list = value ? strdup(value) : NULL;
    bool found = false;

    for (char *entry = list; entry && !found;) {
        char *end = entry + strcspn(entry, separators);
        const char separator = *end;

        *end = '\0';
        found = matches(entry, wanted);
        *end = separator;
        if (found && separator)
            memmove(entry, end + 1, strlen(end));
        else if (found)
            entry[entry > list ? -1 : 0] = '\0';
        entry = separator ? end + 1 : NULL;
    }
    found = found && (*list ? setenv(variable, list, 1) : unsetenv(variable)) == 0;
    free(list);
    return found;
}

static bool is_same(const char *entry, const char *wanted)
{
    return strcmp(entry, wanted) == 0;
}

static bool has_name_from(const char *path, const char *start)
{
    return starts_with(basename(path), start);
}

static void remove_noted(const char *variable, const char *separators)
{
    char note[NOTE_NAME_MAX];

    snprintf(note, sizeof note, ADDED "%s", variable);

    const char *entry = getenv(note);

    if (entry)
        remove_entry(variable, separators, is_same, entry);
    unsetenv(note);
}

static void unload(void)
{
    unsetenv(DEFERRED_VARIABLE);
    while (remove_entry("LD_PRELOAD", ": ", has_name_from, "libunivistor"))
        continue;
}

static bool is_inside_run(void)
{
    const char *entry = getenv(ENTRY_VARIABLE);

    return entry && strcmp(entry, "run") == 0;
}

void environment_disable(void)
{
    cache_switch_off();
    unsetenv(ENTRY_VARIABLE);
    unload();
}

int environment_restore(void)
{
    const int error = cache_switch_off();

    /* A shell that `run` started keeps the guard that it has loaded. */
    if (!is_inside_run())
        unsetenv(ENTRY_VARIABLE);
    unload();
    remove_noted("LD_LIBRARY_PATH", ":");
    remove_noted("PNETCDF_HINTS", ";");
    remove_noted("ASAN_OPTIONS", ":");
    remove_noted("UNIVISTOR_INSTANCE", "");
    remove_noted(POSIX_VARIABLE, "");
    return error;
}

static bool belongs_to_step(const char *name)
{
    static const char patterns[] =
        /* How a process finds its MPI world. */
        "PMI_*,OMPI_COMM_WORLD_*,OMPI_MCA_ess*,OMPI_MCA_orte_*_uri,OMPI_MCA_pmix,"
        "PMIX_NAMESPACE,PMIX_RANK,PMIX_ID,PMIX_SERVER_URI*,SLURM_STEP*,"
        /* The size of the application's tasks, which `srun` would take for that of ours. */
        "S*_CPUS_PER_TASK,SLURM_TRES_PER_TASK,SLURM_GPUS_PER_TASK,SLURM_CPUS_PER_GPU,"
        "SLURM_NTASKS_PER_GPU,SLURM_NTASKS_PER_TRES,SLURM_EXACT,SLURM_EXCLUSIVE,SLURM_MEM_BIND*";

    return pattern_list_matches(patterns, name);
}

void environment_leave_job_step(void)
{
    for (char **entry = environ; *entry;) {
        char name[256];

        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (belongs_to_step(name) && getenv(name)) {
            unsetenv(name);
            entry = environ;
        } else {
            entry++;
        }
    }
}

/* LD_PRELOAD cannot hold a path with a space in it, but LD_LIBRARY_PATH can. */
static int preload(char *library)
{
    char *slash = strrchr(library, '/');

    if (strchr(library, ':'))
        return explain(-EINVAL, "cannot preload %s: install UniviStor in a folder without a colon.", library);
    if (!strchr(library, ' '))
        return put_first("LD_PRELOAD", library, ':');
    *slash = '\0';
    remove_noted("LD_LIBRARY_PATH", ":");

    int error = put_first_and_note("LD_LIBRARY_PATH", library, ':');

    return error ? error : put_first("LD_PRELOAD", slash + 1, ':');
}

/* A name that the user gave is in the variable already, and stays there. Any other is noted as added, so that
 * `env --unset` takes it out and the name is then worked out again. */
static int name_instance(const char *instance)
{
    const char *named = getenv("UNIVISTOR_INSTANCE");

    return named && *named ? set_variable("UNIVISTOR_INSTANCE", instance)
                           : put_first_and_note("UNIVISTOR_INSTANCE", instance, ':');
}

/* The patterns may come from a settings file, or from the servers. */
static int name_captured_files(const char *patterns)
{
    return !getenv(POSIX_VARIABLE) && *patterns ? put_first_and_note(POSIX_VARIABLE, patterns, ',') : 0;
}

/* The library for deferred folders comes first in LD_PRELOAD, and passes on the calls that it does not
 * serve. */
static int name_deferred_folders(const struct settings *settings)
{
    char *spellings = deferred_spellings(settings);
    char library[PATH_MAX];
    const int error =
        *spellings ? find_defer_preload(library) ?: preload(library) ?: set_variable(DEFERRED_VARIABLE, spellings) : 0;

    free(spellings);
    return error;
}

static int load(const struct settings *own, char *library)
{
    struct client *client = NULL;
    const struct settings *settings = try_instance(own, &client) == 0 ? client_settings(client) : own;
    int error = name_captured_files(settings->posix);

    if (client && *own->defer && strcmp(own->defer, settings->defer) != 0)
        log_warning(
            "the servers were started with %s%s, and that holds. Set UNIVISTOR_DEFER before they start.",
            *settings->defer ? "the deferred folders " : "no deferred folder", settings->defer);
    if (!error) {
        unload();
        error = preload(library) ?: name_deferred_folders(settings);
    }
    client_disconnect(client);
    return error;
}

int environment_enable(const struct settings *settings, const char *entry)
{
    const char *hints = getenv("PNETCDF_HINTS");
    const char *sanitizer = getenv("ASAN_OPTIONS");
    char library[PATH_MAX];
    int error = find_preload(settings, library);

    /* From 1.15 on, PnetCDF bypasses MPI-IO unless it is told not to. */
    if (!error && !(hints && strstr(hints, "nc_driver")))
        error = put_first_and_note("PNETCDF_HINTS", "nc_driver=mpiio", ';');
    if (!error && !is_inside_run())
        error = set_variable(ENTRY_VARIABLE, entry);
    /* AddressSanitizer refuses to start behind another preload, unless it is told to. */
    if (!error && !(sanitizer && strstr(sanitizer, "verify_asan_link_order")))
        error = put_first_and_note("ASAN_OPTIONS", "verify_asan_link_order=0", ':');
    /* Where the preload does not arrive, only an MPICH with the driver inside may be told to use that. */
    if (!error)
        error = strcmp(entry, "env") == 0 || settings->builtin_driver ? cache_switch_on_by_driver()
                                                                      : cache_switch_on_quietly();
    error = error ? error : name_instance(settings->instance);
    return error ? error : load(settings, library);
}
