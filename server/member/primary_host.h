/* The host of flush/primary.h, and the orders that go to the primary. */
#pragma once

#include "server/member/private.h"

ORDER_HANDLER(mark);
ORDER_HANDLER(shrink);
ORDER_HANDLER(prepare);
ORDER_HANDLER(finish);
ORDER_HANDLER(abort);
ORDER_HANDLER(yield);
ORDER_HANDLER(unmark);
ORDER_HANDLER(abandon);
ORDER_HANDLER(discard);
