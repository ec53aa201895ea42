/* A call whose name, which it has locked, is a folder of the table. */
#pragma once

#include "server/deferred/walk.h"

/* Waits. */
int attempt_at_folder(struct name_call *call, struct spot *spot);
