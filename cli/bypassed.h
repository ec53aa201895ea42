/* The part of a run's summary that names the large files that were written past the cache. */
#pragma once

#include "common/settings.h"

#include <jansson.h>

/* Prints nothing if the status has none. */
void print_bypassed(const struct settings *settings, const json_t *status);
