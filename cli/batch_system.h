/* What the batch system says of this job: where its nodes are, and when it ends. */
#pragma once

#include "common/settings.h"

#include <stdbool.h>

/* Makes the words for `env` that start one process on each of `hosts`, which have commas between, or with
 * NULL on each of the job's nodes. They are the `launcher` setting, or else what suits the servers' MPI and
 * Slurm, PBS, LSF or Hydra's host file; and "" for this node alone. The caller frees them. */
int batch_launcher(const struct settings *settings, const char *hosts, char **words);

/* The seconds until Slurm ends the job; false if it never does. May wait for Slurm's controller. */
bool batch_time_left(double *seconds);
