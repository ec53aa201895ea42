#pragma once

#include "common/settings.h"

/* Recovers the dead runs that had a server on this node, and tells standard error of each file. Returns
 * whether all arrived whole. */
bool recover_own_node(const struct settings *settings, bool gives_up_silent_hosts);
