/* The instance's status, in words. */
#pragma once

#include "common/settings.h"

#include <jansson.h>

/* The few lines at the end of `run`, to standard error. `waited` is how long the last flush held up the job.
 */
void print_run_summary(const struct settings *settings, const json_t *status, double waited);

/* Warns on standard error if any file was late or skipped since the servers started. */
void warn_if_disk_fell_behind(const json_t *status);
