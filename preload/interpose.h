/* How the guard and the capture stand in for libc's functions. Include it first. */
#pragma once

/* These would rename the very functions that are being defined. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "common/error.h"
#include "common/front.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The next definition of a function: libc's, or a profiler's. NULL if there is none. */
#define NEXT(name)                                                                                           \
    ({                                                                                                       \
        static struct next_slot slot __attribute__((section("univistor_next"), used)) = {.function = #name}; \
        (__typeof__(&(name)))next_definition(&slot);                                                         \
    })

/* With this alignment, the linker lays them out as an array. */
struct next_slot {
    _Alignas(32) void *_Atomic definition;
    const char *function;
    atomic_bool is_known;
};

/* False until this library's constructor has run. An allocator that is setting itself up must not meet
 * `dlsym`. */
extern bool next_slots_are_filled;

/* Keeps errno. */
void next_look_up(struct next_slot *slot);

/* The constructors of other libraries may call before ours has filled the slots. */
static inline void *next_definition(struct next_slot *slot)
{
    if (!atomic_load_explicit(&slot->is_known, memory_order_acquire))
        next_look_up(slot);
    return atomic_load_explicit(&slot->definition, memory_order_relaxed);
}

/* The one optional argument of a function. It is read whether or not it was given: it is in a register, and
 * the kernel ignores one that it does not need. */
#define ARGUMENT_AFTER(last, type)                                                                           \
    ({                                                                                                       \
        va_list rest;                                                                                        \
        va_start(rest, last);                                                                                \
        type given = va_arg(rest, type);                                                                     \
        va_end(rest);                                                                                        \
        given;                                                                                               \
    })

/* Turns an error into libc's way of failing. */
static inline int fail_with(int error)
{
    errno = error_to_errno(error);
    return -1;
}
