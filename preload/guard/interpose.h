/* How the guard stands in for libc's functions. Include it first. */
#pragma once

/* These would rename the very functions that are being defined. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "common/error.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

#define EXPORTED __attribute__((visibility("default")))

/* The next definition of a function: libc's, or a profiler's. It is looked up at first use, which costs a
 * process nothing at its start, and works in the constructors of libraries that run before ours. */
#define NEXT(name)                                                                                           \
    ({                                                                                                       \
        static void *_Atomic slot;                                                                           \
        (__typeof__(&(name)))next_definition(&slot, #name);                                                  \
    })

static inline void *next_definition(void *_Atomic *slot, const char *name)
{
    void *found = atomic_load_explicit(slot, memory_order_relaxed);

    if (!found) {
        int saved = errno;
        found = dlsym(RTLD_NEXT, name);
        atomic_store_explicit(slot, found, memory_order_relaxed);
        errno = saved;
    }
    return found;
}

/* Turns an error into libc's way of failing. */
static inline int fail_with(int error)
{
    errno = error_to_errno(error);
    return -1;
}
