/* The largest files that programs have written past the cache, for the summary of a run. */
#pragma once

#include "server/runtime/request.h"

#include <jansson.h>

/* Describes those files for the status. The caller releases the result. */
json_t *bypassed_describe(const struct server *server);

HANDLER(bypassed);
