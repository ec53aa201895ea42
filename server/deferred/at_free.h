/* Serves a program's call on a name that is neither a draft nor a folder in the table of folders.h. The call
 * has locked the name. Both functions wait, and return an `enum attempt` or an error. */
#pragma once

#include "server/deferred/walk.h"

/* This is for a name that is known to be free. */
int attempt_at_free(struct name_call *call, struct spot *spot);

/* This is for a name that the disk may have. */
int attempt_at_real(struct name_call *call, struct spot *spot);
