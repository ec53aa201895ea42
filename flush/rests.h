/* Tells a rest, in which a program computes, from the pauses within its writing of one checkpoint. Only at a
 * rest do the closed files belong together. It goes by the program's recent pauses. Pure. */
#pragma once

#define REST_PAUSES 8
#define LONGEST_REST 2.0 /* A pause of this many seconds is always a rest. */

/* Starts out zeroed. */
struct rests {
    struct pause {
        double length;
        double ended_at;
    } pauses[REST_PAUSES];
};

void rests_note_pause(struct rests *rests, double length, double now);

/* How long a pause has to last to be taken for a rest. */
double rests_threshold(const struct rests *rests, double now);
