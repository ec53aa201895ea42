#include "cli/environment.h"

#include "cli/command.h"
#include "cli/installation.h"
#include "common/option_table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int put_first(const char *variable, const char *entry, char separator)
{
    const char *rest = getenv(variable);
    size_t length = strlen(entry);
    char *value;

    if (!rest || !*rest)
        return setenv(variable, entry, 1) ? -ENOMEM : 0;
    if (strncmp(rest, entry, length) == 0 && (!rest[length] || rest[length] == separator))
        return 0;
    if (asprintf(&value, "%s%c%s", entry, separator, rest) < 0)
        return -ENOMEM;

    int error = setenv(variable, value, 1) ? -ENOMEM : 0;

    free(value);
    return error;
}

static bool is_our_library(const char *path)
{
    return strncmp(basename(path), "libunivistor", strlen("libunivistor")) == 0;
}

void environment_disable(void)
{
    const char *preload = getenv("LD_PRELOAD");
    char *entries = strdup(preload ? preload : "");
    char *kept = entries ? calloc(strlen(entries) + 1, 1) : NULL;
    char *end = kept;
    char *position;

    unsetenv("ROMIO_FSTYPE_FORCE");
    if (kept) {
        for (char *entry = strtok_r(entries, ": ", &position); entry; entry = strtok_r(NULL, ": ", &position))
            if (!is_our_library(entry))
                end = stpcpy(stpcpy(end, end > kept ? ":" : ""), entry);
        if (*kept)
            setenv("LD_PRELOAD", kept, 1);
        else
            unsetenv("LD_PRELOAD");
    }
    free(kept);
    free(entries);
}

void environment_leave_job_step(void)
{
    for (char **entry = environ; *entry;) {
        char name[256];

        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if ((strncmp(name, "PMI_", 4) == 0 || strcmp(name, "SRUN_CPUS_PER_TASK") == 0) && getenv(name)) {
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

    int error = put_first("LD_LIBRARY_PATH", library, ':');

    return error ? error : put_first("LD_PRELOAD", slash + 1, ':');
}

int environment_enable(const struct settings *settings)
{
    const char *hints = getenv("PNETCDF_HINTS");
    char library[PATH_MAX];
    int error = find_preload(settings, library);

    /* From 1.15 on, PnetCDF bypasses MPI-IO unless it is told not to. */
    if (!error && !(hints && strstr(hints, "nc_driver")))
        error = put_first("PNETCDF_HINTS", "nc_driver=mpiio", ';');
    if (error)
        return error;
    environment_disable();
    if (setenv("ROMIO_FSTYPE_FORCE", "univistor", 1) || setenv("UNIVISTOR_INSTANCE", settings->instance, 1))
        return -ENOMEM;
    return preload(library);
}

static void print_export(const char *variable)
{
    const char *value = getenv(variable);

    if (!value)
        return;
    printf("export %s='", variable);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\'", stdout);
        putchar(*value);
    }
    puts("'");
}

static int run_env(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    int error = environment_enable(settings);

    if (error)
        return fail(error);

    const char *preloaded = getenv("LD_PRELOAD");

    if (preloaded && *preloaded != '/')
        print_export("LD_LIBRARY_PATH");
    print_export("LD_PRELOAD");
    print_export("ROMIO_FSTYPE_FORCE");
    print_export("PNETCDF_HINTS");
    print_export("UNIVISTOR_CONFIG");
    for (const struct option_row *option = option_table; option->name; option++) {
        char variable[OPTION_NAME_MAX];

        option_variable(option, variable);
        if (option_source(settings, option) == SOURCE_FLAG || option == &option_table[OPTION_INDEX_instance])
            print_export(variable);
    }
    return EXIT_SUCCESS;
}

const struct command env_command = {
    .name = "env",
    .summary = "Print the shell exports that turn the driver on",
    .details =
        "Use it as eval \"$(univistor env)\". It keeps what LD_PRELOAD already holds, and also exports "
        "each setting that is given as a flag.",
    .run = run_env,
};
