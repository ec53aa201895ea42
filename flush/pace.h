/* How fast a server flushes: under the user's cap, and slower while applications are writing. Pure. */
#pragma once

#include "common/range.h"

/* Applications count as busy until they have been quiet for this long. */
#define PACE_QUIET_SECONDS 0.01

/* Starts out zeroed. */
struct pace {
    double paid_until; /* The bytes written so far are within the cap from this time on. */
};

/* The time from which a block of `bytes` may be written. `rate` is the cap in bytes a second, or 0. A flush
 * that `yields` slows down, and never stops. */
double pace_block(struct pace *pace, double now, uint64_t bytes, double rate, bool yields);
