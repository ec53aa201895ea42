/* A call whose name, which it has locked, is a file that is a draft, or was. */
#pragma once

#include "server/deferred/walk.h"

/* Waits. */
int attempt_at_draft(struct name_call *call, struct spot *spot);
