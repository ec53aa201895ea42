#include "workflow/deadlock.h"

#include <string.h>

/* Closing is collective, so a holder is stuck if any of its ranks takes part in the waiting open. Other
 * ranks of the same program may well go on and close. */
static bool share_a_rank(const struct program *a, const struct program *b)
{
    return a->job == b->job && (a->whole || b->whole || a->rank == b->rank);
}

static bool waits_for(const struct waiter *waiter, const struct waiter *other)
{
    const struct lock *lock = waiter->lock;
    if (waiter->claim->terms.program.job == other->claim->terms.program.job)
        return false;
    for (size_t i = 0; i < lock->claim_count; i++) {
        const struct claim *holder = &lock->claims[i];
        if (claim_is_held(holder) && share_a_rank(&holder->terms.program, &other->claim->terms.program) &&
            (waiter->claim->obstacle == OBSTACLE_QUEUE || claims_conflict(holder, waiter->claim)))
            return true;
    }
    return false;
}

static void swap(struct waiter *a, struct waiter *b)
{
    struct waiter kept = *a;
    *a = *b;
    *b = kept;
}

/* A depth-first search in place: the path is waiters[0, depth), and dead ends go behind `count`. */
size_t deadlock_find(struct waiter *waiters, size_t count)
{
    for (size_t depth = 0; count > 0;) {
        depth += depth == 0;
        struct waiter *last = &waiters[depth - 1];
        size_t next = 0;
        while (next < count && !waits_for(last, &waiters[next]))
            next++;

        if (next < depth) {
            memmove(waiters, waiters + next, (depth - next) * sizeof *waiters);
            return depth - next;
        }
        if (next < count) {
            swap(&waiters[depth++], &waiters[next]);
        } else {
            swap(last, &waiters[--count]);
            depth--;
        }
    }
    return 0;
}
