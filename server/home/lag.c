#include "server/home/lag.h"

#include "common/clock.h"
#include "server/home/flushing.h"

#define LATE_SECONDS 0.1   /* A close counts as late once a round has run for this long. */
#define FAILURES_SOUGHT 64 /* A survey looks for failed flushes among this many of the oldest files. */

static double age_of(double since)
{
    return since > 0 ? fmax(seconds_now() - since, 1e-6) : 0;
}

static double earlier(double a, double b)
{
    return a > 0 && b > 0 ? fmin(a, b) : a + b;
}

void lag_note_peak(struct homes *homes, double since)
{
    homes->totals.peak_lag = fmax(homes->totals.peak_lag, age_of(since));
}

static void set_behind(struct home_file *file, double since)
{
    struct home_file **lists = file->rounds->behind;

    if (file->behind_since > 0)
        DL_DELETE2(lists[file->is_listed_due], file, behind_prev, behind_next);
    file->behind_since = since;
    file->is_listed_due = home_flushes_unasked(file);
    if (since == 0)
        return;
    struct home_file *before = lists[file->is_listed_due] ? lists[file->is_listed_due]->behind_prev : NULL;
    while (before && before->behind_since > since)
        before = before == lists[file->is_listed_due] ? NULL : before->behind_prev;
    DL_APPEND_ELEM2(lists[file->is_listed_due], before, file, behind_prev, behind_next);
}

void lag_note_behind(struct home_file *file)
{
    if (file->mode == FLUSH_OFF || file->is_deleted)
        return;
    file->behind_again = earlier(file->behind_again, seconds_now());
    if (file->behind_since == 0 || file->is_listed_due != home_flushes_unasked(file))
        set_behind(file, earlier(file->behind_since, seconds_now()));
}

void lag_note_snapshot(struct home_file *file)
{
    file->behind_again = 0;
}

void lag_note_arrival(struct home_file *file)
{
    lag_note_peak(file->server->homes, file->behind_since);
    set_behind(file, file->behind_again);
}

void lag_forget(struct home_file *file)
{
    file->behind_again = 0;
    lag_note_arrival(file);
}

static bool is_late(const struct home_rounds *rounds)
{
    return rounds->cut > rounds->ended && seconds_now() - rounds->cut_at > LATE_SECONDS;
}

void lag_note_skip(struct home_file *file)
{
    struct home_rounds *rounds = file->rounds;

    if (!is_late(rounds) || file->behind_since == 0 || file->mode != FLUSH_ASYNC)
        return;
    rounds->skipped_since = earlier(rounds->skipped_since, file->behind_since);
    file->server->homes->totals.skipped_files++;
}

void lag_note_close(struct home_file *file)
{
    if (!is_late(file->rounds) || file->mode != FLUSH_ASYNC)
        return;
    file->rounds->late_at = seconds_now();
    file->server->homes->totals.late_files++;
}

void lag_note_cut(struct home_rounds *rounds)
{
    rounds->cut_skipped_since = earlier(rounds->cut_skipped_since, rounds->skipped_since);
    rounds->skipped_since = 0;
}

void lag_note_round_end(struct home_rounds *rounds, bool has_landed)
{
    if (!has_landed)
        return;
    lag_note_peak(rounds->server->homes, rounds->cut_skipped_since);
    rounds->cut_skipped_since = 0;
}

static double oldest_in(const struct home_file *list)
{
    return list ? list->behind_since : 0;
}

static void hurry(struct home_file *file)
{
    if (flush_failure(file->flush) || (flush_is_coming(file->flush) && flush_is_urgent(file->flush)))
        return;
    file->is_wanted_open = true;
    home_request_flush(file, HASTE_IN_ORDER);
}

void lag_survey(struct home_rounds *rounds, double hurry_from, struct survey *survey)
{
    unsigned seen = 0;

    survey->lag = age_of(oldest_in(rounds->behind[true]));
    survey->skipped_lag = age_of(earlier(rounds->skipped_since, rounds->cut_skipped_since));
    survey->has_manual = rounds->behind[false] != NULL;
    for (struct home_file *file = rounds->behind[true]; file; file = file->behind_next) {
        const double age = age_of(file->behind_since);

        if (flush_failure(file->flush))
            survey->failed_lag = fmax(survey->failed_lag, age);
        if (age > hurry_from)
            hurry(file);
        else if (++seen == FAILURES_SOUGHT)
            break;
    }
}

struct lag_totals lag_totals_of(const struct homes *homes)
{
    struct lag_totals totals = homes->totals;

    for (const struct home_rounds *rounds = homes->rounds; rounds; rounds = rounds->next) {
        const double skipped = earlier(rounds->skipped_since, rounds->cut_skipped_since);
        const double oldest = earlier(oldest_in(rounds->behind[true]), oldest_in(rounds->behind[false]));

        totals.lag = fmax(totals.lag, age_of(oldest));
        totals.skipped_lag = fmax(totals.skipped_lag, age_of(skipped));
        totals.is_late |= skipped > 0 || (oldest > 0 && rounds->late_at >= oldest);
    }
    return totals;
}
