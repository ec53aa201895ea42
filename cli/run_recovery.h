/* How `univistor run` recovers when the servers that it started have died. Errors are explained. */
#pragma once

#include "cli/supervisor.h"

int run_recovery_now(const struct settings *settings);

/* Returns the moment, as `seconds_now` counts, from which to recover without waiting for the program's end;
 * or 0 if the servers have not died. */
double run_recovery_due(const struct settings *settings, uint64_t run, const struct supervisor *supervisor);

/* Recovers beside the program. Returns the process that does so, or 0. */
pid_t run_recovery_start(const struct settings *settings, pid_t program);

/* Waits for that process, once the program has ended. */
int run_recovery_finish(const struct settings *settings, uint64_t run, pid_t recovery);
