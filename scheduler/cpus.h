/* Sets of hardware threads, by the kernel's numbers. Plain values, laid out as sched_setaffinity wants. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define CPUS_LIMIT 4096
#define CPUS_WORD_BITS (sizeof(unsigned long) * CHAR_BIT)
#define CPUS_WORDS (CPUS_LIMIT / CPUS_WORD_BITS)

struct cpus {
    unsigned long words[CPUS_WORDS];
};

static inline bool cpus_has(const struct cpus *set, size_t cpu)
{
    return set->words[cpu / CPUS_WORD_BITS] >> (cpu % CPUS_WORD_BITS) & 1;
}

static inline void cpus_put(struct cpus *set, size_t cpu)
{
    set->words[cpu / CPUS_WORD_BITS] |= 1UL << (cpu % CPUS_WORD_BITS);
}

static inline void cpus_add(struct cpus *set, const struct cpus *more)
{
    for (size_t i = 0; i < CPUS_WORDS; i++)
        set->words[i] |= more->words[i];
}

static inline void cpus_remove(struct cpus *set, const struct cpus *less)
{
    for (size_t i = 0; i < CPUS_WORDS; i++)
        set->words[i] &= ~less->words[i];
}

static inline void cpus_keep(struct cpus *set, const struct cpus *only)
{
    for (size_t i = 0; i < CPUS_WORDS; i++)
        set->words[i] &= only->words[i];
}

static inline size_t cpus_count(const struct cpus *set)
{
    size_t count = 0;
    for (size_t i = 0; i < CPUS_WORDS; i++)
        count += (size_t)__builtin_popcountl(set->words[i]);
    return count;
}

static inline bool cpus_include(const struct cpus *set, const struct cpus *part)
{
    for (size_t i = 0; i < CPUS_WORDS; i++)
        if (part->words[i] & ~set->words[i])
            return false;
    return true;
}

static inline bool cpus_equal(const struct cpus *a, const struct cpus *b)
{
    return cpus_include(a, b) && cpus_include(b, a);
}
