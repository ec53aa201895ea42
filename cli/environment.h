/* The variables that turn the driver on. */
#pragma once

#include "common/settings.h"

/* All that `environment_enable` may set. Ends in NULL. */
extern const char *const environment_variables[];

/* Sets them in this process, for the programs it starts. Doing so twice changes nothing. `entry` is the
 * command's name, for ENTRY_VARIABLE. */
int environment_enable(const struct settings *settings, const char *entry);

/* Undoes that, here or in a process that inherited them. The user's own entries and settings stay. */
int environment_restore(void);

/* For the servers and their launcher: takes out the driver, the guard and ENTRY_VARIABLE, and leaves what
 * else is preloaded. */
void environment_disable(void);

/* Drops what an enclosing job step has set, which would make a launcher's processes join that step's MPI
 * world, or confine them to the share of one of its tasks. */
void environment_leave_job_step(void);
