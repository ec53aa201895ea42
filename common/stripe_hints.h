/* The user's striping hints. */
#pragma once

#include <stdint.h>

/* 0 is "not given", and -1 for `first_ost`. A count of -1 is all OSTs. */
struct stripe_hints {
    uint64_t size;
    int32_t count;
    int32_t first_ost;
};
