#include "flush/pace.h"

#include "flush/block.h"

#include <math.h>

#define CREDIT_SECONDS 0.05 /* An idle server saves up no more of its cap than this. */
#define YIELD_SECONDS 0.02  /* A flush that yields pauses this long for each full block. */

double pace_block(struct pace *pace, double now, uint64_t bytes, double rate, bool yields)
{
    double from = now + (yields ? YIELD_SECONDS * (double)bytes / FLUSH_BLOCK_BYTES : 0);

    if (rate <= 0)
        return from;
    pace->paid_until = fmax(pace->paid_until, now - CREDIT_SECONDS) + (double)bytes / rate;
    return fmax(from, pace->paid_until);
}
