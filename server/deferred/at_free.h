/* A call whose name, which it has locked, is no draft and no folder of the table. Both wait. */
#pragma once

#include "server/deferred/walk.h"

/* Nothing has the name. */
int attempt_at_free(struct name_call *call, struct spot *spot);

/* The disk may have it. */
int attempt_at_real(struct name_call *call, struct spot *spot);
