#include "recovery/recovery.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "recovery/board.h"
#include "recovery/find_runs.h"
#include "recovery/step.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_LAUNCHES 32
#define DYING_SECONDS 10
#define DYING_PAUSE 0.1

static void tell_of_wait(uint64_t run, const struct step_result *result)
{
    if (result->awaited == AWAITS_REMOVALS)
        log_warning("run %016" PRIx64 " is finished, but %s could not be reached to remove its logs.", run,
                    result->waiting_for);
    else
        log_warning(
            "run %016" PRIx64 " cannot be finished without %s.\n"
            "           Run `univistor recover` from a job that has those nodes. If they are gone for good,\n"
            "           `univistor recover --lost %s` saves the rest.",
            run, result->waiting_for, result->waiting_for);
}

/* The launcher ends the other servers when one has died, but a disk that hangs can keep them alive. */
static int step_once_dead(const struct step_terms *terms, uint64_t run, struct step_result *result)
{
    const double deadline = seconds_now() + DYING_SECONDS;
    int error;

    while (!(error = recovery_step(terms, run, result)) && result->is_dying) {
        if (seconds_now() > deadline)
            return explain(
                -ERR_IN_USE,
                "a server of run %016" PRIx64
                " has died, but others have not ended yet. Run `univistor recover` when they have.",
                run);
        sleep_seconds(DYING_PAUSE);
    }
    return error;
}

/* A node may read a posting as it was before another replaced it. Returns whether more may show now. */
static bool await_postings(const struct recovery_terms *terms, uint64_t run)
{
    const struct board board = board_of(terms->settings->state_dir, run);
    const enum coherence coherence = board_renew(&board);

    if (coherence == TIMED)
        sleep_seconds(TIMED_SECONDS);
    return coherence != COHERENT;
}

/* Has the other nodes take steps for as long as that gets the run further. A last step here then tells their
 * failures from their silence. */
static bool recover_run(const struct recovery_terms *terms, uint64_t run)
{
    struct step_terms here = {terms->settings, terms->out, terms->lost_hosts, true};
    struct step_result result = {0};
    bool is_whole = true;
    bool has_awaited = false;
    int error;

    for (int launches = 0;; launches++) {
        const uint64_t before = result.progress;

        free(result.waiting_for);
        error = step_once_dead(&here, run, &result);
        is_whole &= !result.has_losses;
        if (error || !result.waiting_for)
            break;
        has_awaited = result.progress == before && !has_awaited && here.retries && await_postings(terms, run);
        const bool is_stuck = (result.progress == before && !has_awaited) || launches >= MOST_LAUNCHES;
        if (!is_stuck)
            terms->reach(terms->settings, result.waiting_for, run, result.awaited != AWAITS_FILES);
        else if (!here.retries || result.awaited != AWAITS_FILES)
            break;
        here.retries = !is_stuck;
    }
    if (error)
        log_warning("%s", explanation(error));
    else if (result.waiting_for)
        tell_of_wait(run, &result);
    is_whole &= !error && (!result.waiting_for || result.awaited == AWAITS_REMOVALS);
    free(result.waiting_for);
    return is_whole;
}

bool recover_runs(const struct recovery_terms *terms, bool anywhere)
{
    struct found_run *runs;
    size_t count;
    const int error = recovery_find_runs(terms->settings, &runs, &count);
    bool is_whole = !error;

    if (error)
        log_warning("%s, so there may be more to recover. Mend that, then run `univistor recover`.",
                    explanation(error));
    for (size_t i = 0; i < count; i++) {
        if (anywhere || runs[i].is_here)
            is_whole &= recover_run(terms, runs[i].run);
    }
    free(runs);
    return is_whole;
}

void recover_without_others(const struct settings *settings)
{
    const struct step_terms terms = {.settings = settings, .out = stderr};
    struct found_run *runs;
    size_t count;

    recovery_find_runs(settings, &runs, &count);
    for (size_t i = 0; i < count; i++) {
        struct step_result result = {0};
        int error = runs[i].is_here ? recovery_step(&terms, runs[i].run, &result) : 0;

        if (error)
            log_warning("%s", explanation(error));
        free(result.waiting_for);
    }
    free(runs);
}
