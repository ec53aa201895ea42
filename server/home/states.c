#include "server/home/states.h"

enum amount { NONE, SOME, ANY };

static const struct {
    bool is_marked;
    enum amount opens, writers, stagers, flushes;
} states[FILE_STATES] = {
    /* clang-format off */
    /*                  marked  opens writers stagers flushes */
    [FILE_EMPTY]     = {false,  ANY,  NONE,   NONE,   ANY},
    [FILE_STAGING]   = {false,  SOME, NONE,   SOME,   ANY},
    [FILE_CLEAN]     = {false,  ANY,  NONE,   NONE,   ANY},
    [FILE_WRITING]   = {true,   SOME, SOME,   NONE,   ANY},
    [FILE_STRAYS]    = {true,   ANY,  NONE,   NONE,   ANY},
    [FILE_DIRTY]     = {true,   ANY,  NONE,   NONE,   ANY},
    [FILE_UNMARKING] = {true,   ANY,  NONE,   NONE,   SOME},
    [FILE_GONE]      = {false,  NONE, NONE,   NONE,   ANY},
    /* clang-format on */
};

#define FROM(state) (1U << FILE_##state)

/* A file leaves the marked states only through FILE_UNMARKING, which follows a whole flush, or by being
 * dropped once nobody writes to it. */
static const struct {
    unsigned from;
    enum file_state to;
} events[FILE_EVENTS] = {
    /* clang-format off */
    [WRITER_OPENED]  = {FROM(EMPTY) | FROM(CLEAN) | FROM(WRITING) | FROM(STRAYS) | FROM(DIRTY), FILE_WRITING},
    [WRITERS_CLOSED] = {FROM(WRITING) | FROM(STRAYS) | FROM(DIRTY),                             FILE_DIRTY},
    [STRAYS_FOUND]   = {FROM(WRITING) | FROM(STRAYS) | FROM(DIRTY),                             FILE_STRAYS},
    [UNMARK_BEGUN]   = {FROM(DIRTY),                                                            FILE_UNMARKING},
    [UNMARK_FAILED]  = {FROM(UNMARKING),                                                        FILE_DIRTY},
    [UNMARK_DONE]    = {FROM(UNMARKING),                                                        FILE_CLEAN},
    [STAGER_OPENED]  = {FROM(EMPTY) | FROM(CLEAN) | FROM(STAGING),                              FILE_STAGING},
    [STAGERS_CLOSED] = {FROM(STAGING),                                                          FILE_CLEAN},
    [BYTES_GONE]     = {FROM(CLEAN),                                                            FILE_EMPTY},
    [DROPPED]        = {FROM(EMPTY) | FROM(CLEAN) | FROM(DIRTY),                                FILE_GONE},
    /* clang-format on */
};

bool file_state_after(enum file_state state, enum file_event event, enum file_state *after)
{
    *after = events[event].to;
    return events[event].from & 1U << state;
}

static bool fits(enum amount amount, unsigned count)
{
    return amount == ANY || (amount == SOME) == (count > 0);
}

bool file_state_allows(enum file_state state, struct file_counts counts)
{
    return fits(states[state].opens, counts.opens) && fits(states[state].writers, counts.writers) &&
           fits(states[state].stagers, counts.stagers) && fits(states[state].flushes, counts.is_flushing) &&
           counts.writers + counts.stagers <= counts.opens;
}

bool file_state_is_marked(enum file_state state)
{
    return states[state].is_marked;
}
