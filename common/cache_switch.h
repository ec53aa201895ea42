/* Whether a process's MPI-IO goes through the cache.
 *
 * Users and `univistor env` say so with ROMIO_FSTYPE_FORCE=univistor. But a stock ROMIO that meets that value
 * fails every open. So there is also a quiet switch, a variable that only we know. */
#pragma once

#include <stdbool.h>

#define DRIVER_VARIABLE "ROMIO_FSTYPE_FORCE"

/* Holds the user's own value of DRIVER_VARIABLE while that names our driver. */
#define FORMER_DRIVER_VARIABLE "UNIVISTOR_INTERNAL_FORMER_ROMIO_FSTYPE_FORCE"

/* Holds "on:" and the value that DRIVER_VARIABLE had. A step of the job that gives it another is not cached.
 */
#define QUIET_SWITCH_VARIABLE "UNIVISTOR_INTERNAL_SWITCH"

bool cache_is_switched_on(void);

/* These change the environment, and return 0 or -ENOMEM. */
int cache_switch_on_by_driver(void);
int cache_switch_on_quietly(void);
int cache_switch_off(void);
