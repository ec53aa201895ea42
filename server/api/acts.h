/* Takes what the guard and the tool ask about a file to that file's home. */
#pragma once

#include "server/runtime/request.h"

HANDLER(act);
HANDLER(doomed);
HANDLER(catch_up);
