/* What the guard and the capture know of the process that they are in. */
#pragma once

#include "common/settings.h"

/* Loads the settings at first use. NULL if they are faulty. */
const struct settings *preload_settings(void);

/* Whether it is the server or the command, whose calls go straight through. */
bool process_is_exempt(void);
