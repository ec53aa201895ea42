/* What the guard and the tool ask about files that need not be open, and what members tell the home. */
#pragma once

#include "server/runtime/request.h"

HANDLER(home_act);
HANDLER(strays_gone);
HANDLER(evicted);
HANDLER(needs_descriptor);
