/* Recovery, with the steps on other nodes. */
#pragma once

#include "common/settings.h"

#include <stdio.h>

/* Finishes the dead runs that had servers on this node, and tells `out` of each file. Problems are printed.
 * Returns whether all arrived whole. */
bool recover_own_node(const struct settings *settings, FILE *out);
