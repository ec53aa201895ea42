/* Counts what the seeds have reached, so that the test fails if the simulation ceases to exercise something.
 */
#pragma once

#include <stdint.h>

#define TALLIES                                                                                              \
    TALLY(WRITES_RETURNED)                                                                                   \
    TALLY(WRITES_OUTSIDE_DRAM)                                                                               \
    TALLY(READS_CHECKED)                                                                                     \
    TALLY(UNMARKS_CHECKED)                                                                                   \
    TALLY(FLUSHES_CHECKED)                                                                                   \
    TALLY(FLUSHES_FAILED)                                                                                    \
    TALLY(PAGES_READ_BACK)                                                                                   \
    TALLY(WORK_BESIDE_A_STALL)                                                                               \
    TALLY(RANKS_KILLED)                                                                                      \
    TALLY(CLEAN_STOPS)                                                                                       \
    TALLY(SERVERS_KILLED)                                                                                    \
    TALLY(NODES_LOST)                                                                                        \
    TALLY(RECOVERIES_KILLED)                                                                                 \
    TALLY(RECOVERIES_FAILED)                                                                                 \
    TALLY(FILES_RECOVERED)                                                                                   \
    TALLY(FILES_SAVED_BESIDE)                                                                                \
    TALLY(FILES_NOT_WHOLE)                                                                                   \
    TALLY(CHECKPOINTS_FOUND)                                                                                 \
    TALLY(SILENT_LOSSES)                                                                                     \
    TALLY(FILES_RECOVERED_FROM_COPIES)                                                                       \
    TALLY(CLOSES_WITHOUT_COPY)                                                                               \
    TALLY(RUNS_WITH_OVERFLOW)                                                                                \
    TALLY(FLUSHES_BY_STORAGE)

enum tally {
#define TALLY(name) name,
    TALLIES
#undef TALLY
        TALLY_COUNT
};

/* From here on, they are of the stories with copies and storage nodes. */
#define FIRST_PARTNER_TALLY SILENT_LOSSES

/* In memory that the test has in common with each seed's process. */
extern uint64_t *tallies;

static inline void tally(enum tally what)
{
    tallies[what]++;
}
