/* Test data that depends on a seed and on its place in the file, so that a misplaced byte shows. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static inline uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9U;
    return x ^ x >> 32;
}

/* Seed 0 gives zeros, and no other seed gives any. */
static inline void pattern_fill(char *bytes, uint64_t seed, uint64_t offset, size_t length)
{
    while (length > 0) {
        uint64_t word = seed ? scramble(offset / 8 + (seed << 40)) | 0x0101010101010101U : 0;
        size_t skip = offset % 8, take = 8 - skip < length ? 8 - skip : length;
        if (take == 8)
            memcpy(bytes, &word, 8);
        else
            memcpy(bytes, (char *)&word + skip, take);
        bytes += take;
        offset += take;
        length -= take;
    }
}

/* Reads "12", "4K", "3M+17", "1T-1" and the like. */
static inline int64_t parse_bytes(const char *text)
{
    static const char units[] = "KMGT";
    int64_t sum = 0;
    for (char *end; *text; text = end) {
        int64_t term = strtoll(text, &end, 10);
        if (end == text)
            abort();
        if (*end && strchr(units, *end))
            term *= (int64_t)1 << 10 * (strchr(units, *end++) - units + 1);
        sum += term;
    }
    return sum;
}
