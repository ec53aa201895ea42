/* Tells the user what became of a file. */
#pragma once

#include "recovery/plan.h"

#include <stdio.h>

/* For a file whose decision is finished. `flawed_host` is that of the flawed part in its `replay_progress`,
 * if it has one. Returns whether anything was lost, or did not go where the user expects it. */
bool report_file(const struct planned_file *file, const struct part *parts, const char *flawed_host,
                 FILE *out);
