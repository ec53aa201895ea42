/* A rename is served if both ends are drafts, or free. Any other is left to the disk. */
#pragma once

#include "server/deferred/walk.h"

/* Makes one attempt, as walk.h describes them. Both paths lie in the call's tree. */
int try_to_rename(struct name_call *call, const char *from, const char *to);
