/* A server that cannot keep its index right exits, and so does a command without memory. The logs stay, and
 * the next recovery finishes the files. Nothing that is loaded into an application may use this. */
#pragma once

#include "common/log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline _Noreturn void fatal(int error)
{
    log_warning("cannot go on: %s.\n           What was written is safe: run `univistor recover`.",
                explanation(error));
    quick_exit(EXIT_FAILURE);
}

static inline void must(int error)
{
    if (error)
        fatal(error);
}

/* A broken invariant means that the process can no longer trust its own state. The logs are still right. */
#define INVARIANT(condition)                                                                                 \
    ((condition) ? (void)0                                                                                   \
                 : fatal(explain(-ENOTRECOVERABLE, "%s:%d expects `%s`, which is a fault in UniviStor",      \
                                 __FILE__, __LINE__, #condition)))

static inline void *must_have(void *memory)
{
    if (!memory)
        fatal(-ENOMEM);
    return memory;
}

static inline void *must_copy(const void *bytes, size_t length)
{
    void *copy = must_have(malloc(length + 1));

    return length > 0 ? memcpy(copy, bytes, length) : copy;
}

/* Replaces a text that the caller owns by a copy of `text`, which may be NULL. */
static inline void must_set_text(char **owned, const char *text)
{
    char *copy = text ? must_have(strdup(text)) : NULL;

    free(*owned);
    *owned = copy;
}

/* Makes room for one more in an array that has only ever grown by this. */
static inline void *must_grow(void *array, size_t count, size_t size)
{
    return count & (count - 1) ? array : must_have(reallocarray(array, count ? 2 * count : 1, size));
}

#define NEW(type) ((type *)must_have(calloc(1, sizeof(type))))
#define APPEND(array, count, ...)                                                                            \
    ((array) = must_grow(array, count, sizeof *(array)), (array)[(count)++] = __VA_ARGS__)

#define uthash_fatal(message) fatal(-ENOMEM)
#include <uthash.h>
#include <utlist.h>
