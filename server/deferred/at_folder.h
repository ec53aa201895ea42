/* Serves a program's call on a name that is a folder in the table of folders.h. The call has locked the name.
 */
#pragma once

#include "server/deferred/walk.h"

/* Returns an `enum attempt` or an error. Waits. */
int attempt_at_folder(struct name_call *call, struct spot *spot);
