/* Through ssh and PBS, Open MPI's mpirun passes only its own variables to other nodes. Ranks there would lack
 * the cache, and the others would wait for them in MPI_Init. So when this library is loaded into an mpirun,
 * it adds ours to those that are passed on. Other MPIs ignore this. */
#include "common/cache_switch.h"
#include "common/settings.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIST_MAX 8192

static bool is_launcher(void)
{
    return pattern_list_matches("mpirun*,mpiexec*,orterun,prterun", program_invocation_short_name);
}

static bool is_needed(const char *entry)
{
    static const char *const patterns[] = {"LD_PRELOAD=*", DRIVER_VARIABLE "=*", "PNETCDF_HINTS=*",
                                           "ASAN_OPTIONS=*"};

    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (fnmatch(patterns[i], entry, 0) == 0)
            return true;
    /* A library whose folder has a space in its name is found through the path. */
    if (fnmatch("LD_LIBRARY_PATH=*", entry, 0) == 0)
        return getenv("UNIVISTOR_INTERNAL_ADDED_LD_LIBRARY_PATH");
    return is_setting_variable(entry);
}

/* Open MPI 4 mangles a value with '=' in it unless the list has the whole entry, and there a separator ends
 * it. */
static void extend(const char *variable, const char *initial, char separator, bool with_values)
{
    char list[LIST_MAX];
    size_t length = (size_t)snprintf(list, sizeof list, "%s", getenv(variable) ? getenv(variable) : initial);

    for (char **entry = environ; *entry && length < sizeof list; entry++) {
        const size_t name = strcspn(*entry, "=");
        const bool is_whole = with_values && (*entry)[name] && strchr(*entry + name + 1, '=');

        if (is_needed(*entry))
            length +=
                (size_t)snprintf(list + length, sizeof list - length, "%.*s%.*s", length > 0, &separator,
                                 (int)(is_whole ? strcspn(*entry, (char[]){separator, '\0'}) : name), *entry);
    }
    if (length < sizeof list)
        setenv(variable, list, 1);
}

__attribute__((constructor)) static void pass_on_variables(int count, char **arguments)
{
    static const char users_list[] = "OMPI_MCA_mca_base_env_list";
    char **given = NULL;

    if (!is_launcher() || !cache_is_switched_on())
        return;
    extend("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*", ',', false);
    for (int i = 2; i + 1 < count; i++)
        if (fnmatch("-*mca", arguments[i - 1], 0) == 0 && strcmp(arguments[i], "mca_base_env_list") == 0)
            given = &arguments[i + 1];
    if (given)
        setenv(users_list, *given, 1);
    /* Open MPI 4 refuses the user's list beside the internal one, and beside -x. */
    extend(getenv(users_list) ? users_list : "OMPI_MCA_mca_base_env_list_internal", "", ';', true);
    if (given && getenv(users_list))
        *given = getenv(users_list);
}
