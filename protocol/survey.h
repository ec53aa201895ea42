/* What the homes of one file system's files know, for its rounds and for those who wait for it. Times are
 * ages in seconds, since servers share no clock; INFINITY says that the thing has not happened. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

struct survey {
    /* Of these, the least value of any server counts. */
    double since_begin; /* A file was opened for writing, or was about to be retired. */
    double since_end;   /* Such a change ended. */
    double since_write;
    double since_rewrite; /* The opening of a file that is being rewritten. */
    double since_close;
    double since_kill; /* A writer was killed. */

    /* Of these, the highest value of any server counts. */
    double lag;         /* The age of the oldest data whose flush is due; 0 if there is none. */
    double skipped_lag; /* The age of the oldest that was skipped, while nothing newer has landed. */
    double failed_lag;  /* The age of the oldest whose flush has failed. */

    uint64_t progress; /* A sum that rises while flushes get on. */

    /* True if it is so on any server. */
    bool is_busy;       /* A program is waiting for the cache, and so is not at rest. */
    bool is_changed;    /* This and the next tell what has happened since the last cut. */
    bool has_successor; /* A file has been closed, and is still there. */
    bool has_manual;    /* A closed file is behind, and no flush of it is due. */
    bool is_flushing;
    bool has_applications;
    bool is_short_of_space;

    /* The cutter fills this in: how long `progress` has stood still, as far as it knows. */
    double stalled_for;
};

/* What programs do to files, as far as it tells a cutter when to look. */
enum stir {
    STIR_BEGIN,
    STIR_END,
    STIR_QUIET, /* No program has done anything, but a cut may be possible now. */
};

static inline struct survey survey_merge(struct survey a, const struct survey *b)
{
    a.since_begin = fmin(a.since_begin, b->since_begin);
    a.since_end = fmin(a.since_end, b->since_end);
    a.since_write = fmin(a.since_write, b->since_write);
    a.since_rewrite = fmin(a.since_rewrite, b->since_rewrite);
    a.since_close = fmin(a.since_close, b->since_close);
    a.since_kill = fmin(a.since_kill, b->since_kill);
    a.lag = fmax(a.lag, b->lag);
    a.skipped_lag = fmax(a.skipped_lag, b->skipped_lag);
    a.failed_lag = fmax(a.failed_lag, b->failed_lag);
    a.progress += b->progress;
    a.is_busy |= b->is_busy;
    a.is_changed |= b->is_changed;
    a.has_successor |= b->has_successor;
    a.has_manual |= b->has_manual;
    a.is_flushing |= b->is_flushing;
    a.has_applications |= b->has_applications;
    a.is_short_of_space |= b->is_short_of_space;
    return a;
}

/* What was skipped is at risk only for as long as its successors are. */
static inline double survey_lag(const struct survey *survey)
{
    return survey->lag > 0 ? fmax(survey->lag, survey->skipped_lag) : 0;
}
