/* The variables that turn the driver on. */
#pragma once

#include "common/settings.h"

/* Sets them in this process, for the programs it starts. Doing so twice changes nothing. */
int environment_enable(const struct settings *settings);

/* Takes the driver and the guard out again, and leaves what else is preloaded. */
void environment_disable(void);

/* Drops what an enclosing job step has set, which would make a launcher's processes join that step's MPI
 * world. */
void environment_leave_job_step(void);
