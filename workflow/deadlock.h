/* Finds programs that wait for each other's locks. No I/O. */
#pragma once

#include "workflow/lock.h"

struct waiter {
    const struct lock *lock;
    const struct claim *claim;
};

/* Looks for a circle of waiters in which each is held up by a lock that cannot be released before the next
 * one's wait ends. Returns their number, or 0, and leaves them at the front of `waiters`, in that order.
 * The rest of the array is then of no use.
 *
 * A wait for content is never part of a circle, since a program that has yet to start could end it. */
size_t deadlock_find(struct waiter *waiters, size_t count);
