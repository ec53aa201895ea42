/* What a holder does to one of its drafts. protocol/deferred.h has the actions. Those that come from a holder
 * of a name's lock wait for no flush: they give -ERR_NEEDS_REAL instead. */
#pragma once

#include "server/deferred/private.h"

HANDLER(draft_act);
