#include "common/cache_switch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define QUIET_VALUE_MAX 256

static bool driver_is_forced(void)
{
    const char *forced = getenv(DRIVER_VARIABLE);

    return forced && (!strcasecmp(forced, "univistor") || !strcasecmp(forced, "univistor:"));
}

static const char *quiet_value(char value[QUIET_VALUE_MAX])
{
    const char *driver = getenv(DRIVER_VARIABLE);

    snprintf(value, QUIET_VALUE_MAX, "on:%s", driver ? driver : "");
    return value;
}

bool cache_is_switched_on(void)
{
    const char *quiet = getenv(QUIET_SWITCH_VARIABLE);
    char value[QUIET_VALUE_MAX];

    return driver_is_forced() || (quiet && !strcmp(quiet, quiet_value(value)));
}

static int assign(const char *variable, const char *value)
{
    return (value ? setenv(variable, value, 1) : unsetenv(variable)) == 0 ? 0 : -ENOMEM;
}

int cache_switch_off(void)
{
    const int error = driver_is_forced() ? assign(DRIVER_VARIABLE, getenv(FORMER_DRIVER_VARIABLE)) : 0;

    unsetenv(FORMER_DRIVER_VARIABLE);
    unsetenv(QUIET_SWITCH_VARIABLE);
    return error;
}

int cache_switch_on_by_driver(void)
{
    const int error = driver_is_forced() ? 0 : assign(FORMER_DRIVER_VARIABLE, getenv(DRIVER_VARIABLE));

    return error ? error : assign(DRIVER_VARIABLE, "univistor");
}

int cache_switch_on_quietly(void)
{
    char value[QUIET_VALUE_MAX];
    const int error = cache_switch_off();

    return error ? error : assign(QUIET_SWITCH_VARIABLE, quiet_value(value));
}
