#include "flush/rests.h"

#include <math.h>

#define SHORTEST_REST 0.01
#define FIRST_GUESS 0.05

/* A pause is remembered for some steps of a program that has such pauses. */
static double remembered_length(const struct pause *pause, double now)
{
    return now - pause->ended_at < 8 * pause->length + LONGEST_REST ? pause->length : 0;
}

void rests_note_pause(struct rests *rests, double length, double now)
{
    struct pause *least = rests->pauses;

    for (struct pause *pause = least + 1; pause < rests->pauses + REST_PAUSES; pause++) {
        if (remembered_length(pause, now) < remembered_length(least, now))
            least = pause;
    }
    length = fmin(length, 2 * LONGEST_REST);
    /* One that is nearly as long takes the place too, so that a steady program's pauses stay fresh. */
    if (length >= SHORTEST_REST && length > 0.75 * remembered_length(least, now))
        *least = (struct pause){length, now};
}

/* Half of the second longest pause, so that one slow step does not hide the rests after it. The longest
 * counts only for the checkpoint that follows it, which may be the program's second. */
double rests_threshold(const struct rests *rests, double now)
{
    struct pause longest = {0};
    double second = 0;

    for (const struct pause *pause = rests->pauses; pause < rests->pauses + REST_PAUSES; pause++) {
        const double length = remembered_length(pause, now);

        second = fmax(second, fmin(length, longest.length));
        if (length > longest.length)
            longest = *pause;
    }
    const double usual = now - longest.ended_at < longest.length ? longest.length : second;
    return usual > 0 ? fmax(usual / 2, SHORTEST_REST) : FIRST_GUESS;
}
