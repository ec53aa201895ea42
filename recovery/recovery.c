#include "recovery/recovery.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/fatal.h"
#include "recovery/board.h"
#include "recovery/dead_run.h"
#include "recovery/find_runs.h"
#include "recovery/silence.h"
#include "recovery/step.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define MOST_LAUNCHES 32
#define DYING_SECONDS 10
#define LEAST_PATIENCE 3.0
#define MOST_DOUBT 15.0 /* How long a host that the user calls lost has to prove the contrary. */
#define DYING_PAUSE 0.1

static void tell_of_wait(uint64_t run, const struct step_result *result)
{
    if (result->awaited == AWAITS_REMOVALS)
        log_warning("run %016" PRIx64 " is finished, but %s could not be reached to remove its logs.", run,
                    result->waiting_for);
    else if (strcmp(result->waiting_for, UNKNOWN_HOST) == 0)
        log_warning(
            "this node has logs of run %016" PRIx64 ", but the state folder does not name its other nodes.\n"
            "           If the job had another UNIVISTOR_STATE_DIR, set that. If an earlier recovery gave\n"
            "           this node up, `univistor recover --lost " UNKNOWN_HOST
            "` saves what it holds, and clears it.",
            run);
    else
        log_warning(
            "run %016" PRIx64 " cannot be finished without %s.\n"
            "           Run `univistor recover` from a job that has those nodes. If they are gone for good,\n"
            "           `univistor recover --lost %s` saves the rest.",
            run, result->waiting_for, result->waiting_for);
}

/* The launcher ends the other servers when one has died, but a slow disk can keep any of them from ending. */
static int step_once_dead(const struct step_terms *terms, uint64_t run, struct step_result *result)
{
    const double deadline = seconds_now() + DYING_SECONDS;
    int error;

    while (!(error = recovery_step(terms, run, result)) && result->is_dying) {
        if (seconds_now() > deadline)
            return explain(-ERR_IN_USE,
                           "a server of run %016" PRIx64
                           " has died, but not all have ended yet; they may be waiting for a disk.\n"
                           "           Run `univistor recover` again when they have ended.",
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

static struct step_terms terms_of_step(const struct recovery_terms *terms)
{
    return (struct step_terms){terms->settings, terms->out, terms->lost_hosts, terms->out != NULL,
                               terms->call_roll};
}

int recover_step(const struct recovery_terms *terms, uint64_t run)
{
    const struct step_terms here = terms_of_step(terms);
    struct step_result result = {0};
    const int error =
        terms->lost_hosts ? step_once_dead(&here, run, &result) : recovery_step(&here, run, &result);

    free(result.waiting_for);
    return error;
}

/* Gives the hosts that the servers have found silent a last chance. Returns those that do not take it, or
 * NULL. */
static char *try_silent_hosts(const struct recovery_terms *terms, uint64_t run)
{
    const struct settings *settings = terms->settings;
    const struct board board = board_of(settings->state_dir, run);
    const struct step_terms here = {.settings = settings};
    char *hosts = silent_hosts(&board);

    for (int tries = 0; hosts && tries < 2; tries++) {
        struct step_result result = {0};
        const bool is_waiting = step_once_dead(&here, run, &result) == 0 && result.waiting_for &&
                                result.awaited == AWAITS_SUMMARIES;
        char *unheard = is_waiting ? hosts_in_both(result.waiting_for, hosts) : NULL;

        free(result.waiting_for);
        free(hosts);
        hosts = unheard;
        if (hosts && tries == 0) {
            terms->reach(
                settings,
                &(struct errand){hosts, run, NULL, fmax(settings->peer_timeout, LEAST_PATIENCE), LOSS_KNOWN});
            await_postings(terms, run);
        }
    }
    return hosts;
}

static bool may_give_up(const struct recovery_terms *terms, uint64_t run, const struct step_result *result)
{
    const struct board board = board_of(terms->settings->state_dir, run);

    return terms->gives_up_silent_hosts && terms->settings->peer_timeout > 0 &&
           result->awaited == AWAITS_SUMMARIES &&
           hosts_are_few(&board, result->waiting_for, terms->settings->copies > 1);
}

static void send_errand(const struct recovery_terms *terms, const struct step_terms *here, uint64_t run,
                        const struct step_result *result)
{
    const struct errand errand = {result->waiting_for, run, here->lost_hosts,
                                  result->awaited == AWAITS_FILES ? 0 : terms->settings->start_timeout,
                                  here->lost_hosts               ? LOSS_KNOWN
                                  : terms->gives_up_silent_hosts ? LOSS_POSSIBLE
                                                                 : LOSS_UNKNOWN};

    terms->reach(terms->settings, &errand);
}

/* Has the other nodes take steps for as long as that gets the run further. A last step here then tells their
 * failures from their silence. */
static int drive(const struct recovery_terms *terms, struct step_terms here, uint64_t run,
                 struct step_result *result, bool *has_losses)
{
    bool has_awaited = false;

    for (int launches = 0;; launches++) {
        const uint64_t before = launches > 0 ? result->progress : 0;

        free(result->waiting_for);
        const int error = step_once_dead(&here, run, result);
        *has_losses |= result->has_losses;
        if (error || !result->waiting_for)
            return error;
        has_awaited =
            result->progress == before && !has_awaited && here.retries && await_postings(terms, run);
        const bool is_stuck = (result->progress == before && !has_awaited) || launches >= MOST_LAUNCHES;
        if (!is_stuck)
            send_errand(terms, &here, run, result);
        else if (!here.retries || result->awaited != AWAITS_FILES)
            return 0;
        here.retries = !is_stuck;
    }
}

static void give_up(struct step_terms *here, const char *hosts)
{
    log_warning("giving up %s: no answer comes from there.", hosts);
    here->lost_hosts = hosts;
}

/* Of the hosts that the user has named, those that are really gone; or NULL. A slip must not cost what a
 * sound node holds, so each gets a chance, unless the servers have found it silent too. */
static char *confirm_losses(const struct recovery_terms *terms, uint64_t run)
{
    const struct board board = board_of(terms->settings->state_dir, run);
    char *named = hosts_matching(&board, terms->lost_hosts);
    char *silent = silent_hosts(&board);
    char *doubtful = NULL;
    char *lost = NULL;

    for (char *rest = named, *host; (host = strsep(&rest, ","));)
        hosts_add(silent && pattern_list_matches(silent, host) ? &lost : &doubtful, host);
    const double patience = fmax(LEAST_PATIENCE, fmin(terms->settings->peer_timeout, MOST_DOUBT));
    char *unheard = doubtful ? terms->try_each(terms->settings,
                                               &(struct errand){doubtful, run, NULL, patience, LOSS_KNOWN})
                             : NULL;
    for (char *rest = doubtful, *host; (host = strsep(&rest, ","));) {
        if (unheard && pattern_list_matches(unheard, host))
            hosts_add(&lost, host);
        else
            log_warning("%s answers, so what it still holds is not given up.", host);
    }
    free(named);
    free(silent);
    free(doubtful);
    free(unheard);
    return lost;
}

static bool recover_run(const struct recovery_terms *terms, uint64_t run, bool was_asked)
{
    struct step_terms here = terms_of_step(terms);
    struct step_result result = {0};
    char *silent = terms->lost_hosts ? NULL : try_silent_hosts(terms, run);
    bool has_losses = false;

    if (silent && !terms->gives_up_silent_hosts) {
        tell_of_wait(run, &(struct step_result){.waiting_for = silent});
        free(silent);
        return false;
    }
    if (silent)
        give_up(&here, silent);
    int error = drive(terms, here, run, &result, &has_losses);
    if (!error && !silent && result.waiting_for && may_give_up(terms, run, &result)) {
        give_up(&here, silent = must_have(strdup(result.waiting_for)));
        error = drive(terms, here, run, &result, &has_losses);
    }
    if (error)
        log_warning("%s", explanation(error));
    else if (result.waiting_for && result.awaited != AWAITS_ROLL_CALL)
        tell_of_wait(run, &result);
    else if (was_asked && result.is_alive_elsewhere)
        log_warning("run %016" PRIx64
                    " is still running, and is left alone. If it has lost a node, name that with --lost.",
                    run);
    const bool is_over =
        !result.waiting_for || result.awaited == AWAITS_REMOVALS || result.awaited == AWAITS_ROLL_CALL;
    free(result.waiting_for);
    free(silent);
    return !has_losses && !error && is_over;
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
        const struct board board = board_of(terms->settings->state_dir, runs[i].run);
        struct recovery_terms checked = *terms;
        char *lost = NULL;

        if (!anywhere && !runs[i].is_here)
            continue;
        if (terms->lost_hosts && terms->try_each && board_has(&board, POSTING_ROSTER, 0) == 1)
            checked.lost_hosts = lost = confirm_losses(terms, runs[i].run);
        is_whole &= recover_run(&checked, runs[i].run, anywhere);
        free(lost);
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
