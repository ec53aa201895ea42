#include "preload/settings.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const struct settings *preload_settings(void)
{
    static struct settings *_Atomic loaded;
    struct settings *first = atomic_load(&loaded);

    if (first)
        return first;
    struct settings *settings = malloc(sizeof *settings);
    if (settings && settings_load(settings, false) == 0 &&
        atomic_compare_exchange_strong(&loaded, &first, settings))
        return settings;
    free(settings);
    return first;
}

bool process_is_exempt(void)
{
    return strcmp(program_invocation_short_name, "univistor") == 0 ||
           strcmp(program_invocation_short_name, "univistor-server") == 0 ||
           strcmp(program_invocation_short_name, "univistor-bridge") == 0;
}
