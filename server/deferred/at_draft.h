/* Serves a program's call on a name that belongs to a draft file, or did until that was made real. The call
 * has locked the name. */
#pragma once

#include "server/deferred/walk.h"

/* Returns an `enum attempt` or an error. Waits. */
int attempt_at_draft(struct name_call *call, struct spot *spot);
