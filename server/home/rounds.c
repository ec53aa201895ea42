#include "server/home/rounds.h"

#include "common/clock.h"
#include "server/home/file.h"
#include "server/home/flushing.h"
#include "server/home/lag.h"
#include "server/home/round_guest.h"
#include "server/member/drain.h"
#include "server/member/share.h"
#include "server/rounds/cutter.h"
#include "server/rounds/keeping.h"
#include "server/runtime/calls.h"

#define STIR_SECONDS 0.005 /* A home tells the cutter no more often than this. */
#define WATCH_SECONDS 0.25
#define CUT_PATIENCE 30.0
#define WAITERS_PATIENCE 3.0

struct home_rounds *rounds_of(struct server *server, uint64_t system)
{
    struct home_rounds *rounds;

    LL_SEARCH_SCALAR(server->homes->rounds, rounds, system, system);
    if (rounds)
        return rounds;
    rounds = NEW(struct home_rounds);
    *rounds = (struct home_rounds){.server = server,
                                   .system = system,
                                   .began_at = -INFINITY,
                                   .ended_at = -INFINITY,
                                   .closed_at = -INFINITY,
                                   .killed_at = -INFINITY,
                                   .stirred_at = -INFINITY};
    LL_PREPEND(server->homes->rounds, rounds);
    return rounds;
}

void rounds_stir(struct home_rounds *rounds, enum stir stir)
{
    const double now = seconds_now();

    if (stir != STIR_QUIET)
        *(stir == STIR_BEGIN ? &rounds->began_at : &rounds->ended_at) = now;
    if (!rounds->server->settings.keep_previous || now - rounds->stirred_at < STIR_SECONDS)
        return;
    rounds->stirred_at = now;
    cutter_stir(rounds->server, rounds->system, stir);
}

void rounds_note_change(struct home_rounds *rounds, enum stir stir)
{
    rounds->is_changed = true;
    rounds_stir(rounds, stir);
}

void rounds_remove_version(struct home_file *file)
{
    file->rounds->successors -= file->is_successor && file->version_round > file->rounds->cut;
    file->is_successor = false;
}

void rounds_add_version(struct home_file *file)
{
    rounds_remove_version(file);
    file->version_round = file->rounds->cut + 1;
    file->is_successor = home_flushes_unasked(file);
    file->rounds->successors += file->is_successor;
    file->skips_spare = false;
}

void rounds_count_settled(struct home_rounds *rounds)
{
    if (--rounds->owed == 0)
        task_wake_all(&rounds->changed);
}

void rounds_settle(struct home_file *file, bool has_arrived)
{
    if (!file->is_owed)
        return;
    file->is_owed = false;
    file->rounds->is_failing |= !has_arrived;
    rounds_count_settled(file->rounds);
}

bool rounds_wants_spare(const struct home_file *file)
{
    const struct home_rounds *rounds = file->rounds;

    return file->is_rewritten && file->state == FILE_DIRTY && file->mode == FLUSH_ASYNC &&
           !file->is_unclosed && !file->skips_spare && !rounds->has_failed && !rounds->has_lost_patience &&
           !file->server->is_stopping && !(file->spare && file->spare->terms.first <= rounds->noted);
}

/* A version that was closed since the cut leaves the disk to the round, and is skipped if it is retired
 * meanwhile. */
bool rounds_pace(struct home_file *file)
{
    const struct home_rounds *rounds = file->rounds;
    const bool awaits_round =
        rounds->cut > rounds->ended && file->state == FILE_DIRTY && file->version_round > rounds->cut;
    const bool awaits_landing = rounds_wants_spare(file) && file->spare && file->spare->is_written;
    const bool is_deferred = !file->is_owed && (awaits_round || awaits_landing);

    flush_defer(file->flush, is_deferred);
    return is_deferred;
}

#define FOR_EACH_MARKED(rounds, file)                                                                        \
    for (struct home_file * (file) = (rounds)->server->homes->marked; file; (file) = (file)->marked_next)    \
        if ((file)->rounds == (rounds))

static void pace_all(struct home_rounds *rounds)
{
    FOR_EACH_MARKED (rounds, file)
        rounds_pace(file);
}

static bool has_waiters(struct home_rounds *rounds)
{
    FOR_EACH_MARKED (rounds, file) {
        if (file->spare && (flush_has_waiters(file->flush) || file->room_waiters > 0))
            return true;
    }
    return false;
}

static void watch_for_cut(void *arg)
{
    struct home_rounds *rounds = arg;

    while (rounds->spared_at > 0) {
        const double waited = seconds_now() - rounds->spared_at;

        if (waited > CUT_PATIENCE || (waited > WAITERS_PATIENCE && has_waiters(rounds))) {
            rounds->has_lost_patience = true;
            rounds->spared_at = 0;
            pace_all(rounds);
        }
        task_sleep(WATCH_SECONDS);
    }
    rounds->is_watching_for_cut = false;
}

void rounds_await_cut(struct home_rounds *rounds)
{
    rounds->spared_at = seconds_now();
    task_start_once(&rounds->is_watching_for_cut, watch_for_cut, rounds);
}

int on_survey(struct request *request, const struct survey_message *message)
{
    struct server *server = request->server;
    struct home_rounds *rounds = rounds_of(server, message->system);

    drain(server);
    const double now = seconds_now();
    struct survey survey = {
        .since_begin = now - rounds->began_at,
        .since_end = now - rounds->ended_at,
        .since_write = now - server->activity.written_at,
        .since_rewrite = rounds->rewriting ? now - rounds->rewriting->rewriting_prev->rewritten_at : INFINITY,
        .since_close = now - rounds->closed_at,
        .since_kill = now - rounds->killed_at,
        .progress = shares_progress(server, rounds->system),
        .is_busy =
            rounds->busy > 0 || server->activity.waiting_writers > 0 || (now < server->activity.stale_until),
        .is_flushing = rounds->flushes > 0,
        .is_changed = rounds->is_changed,
        .has_successor = rounds->successors > 0,
        .has_applications = server->activity.applications > 0 && !server->is_stopping,
        .is_short_of_space = flush_queue_is_short_of_space(server->homes->queue)};

    lag_survey(rounds, message->hurry_from, &survey);
    for (const struct round_guest *guest = rounds->guests; guest; guest = guest->next)
        guest->survey(guest->arg, &survey);
    rounds->is_holding |= message->holds;
    rounds->stirred_at = -INFINITY; /* The cutter may stop looking after this answer. */
    return reply_with(request, &survey, sizeof survey);
}

static void run_carry_over(void *arg)
{
    struct home_file *file = arg;

    mutex_lock(&file->mutex);
    if (file->state != FILE_GONE)
        home_order_primary(file, ORDER_TO(carry_over, file->rounds->cut));
    rounds_count_settled(file->rounds);
    home_leave(file);
}

/* What was kept of the file stands for it in this round too. */
static void carry_over(struct home_file *file)
{
    file->kept.last = file->rounds->cut;
    if (file->spare)
        file->spare->terms.last = file->rounds->cut;
    file->rounds->owed++;
    home_use(file);
    task_start(run_carry_over, file);
}

static void take_into_round(struct home_file *file)
{
    struct home_rounds *rounds = file->rounds;
    const bool is_closed = file->state == FILE_DIRTY || file->state == FILE_UNMARKING;
    const bool has_spare = file->spare && file->spare->is_written;

    if (file->is_deleted || file->mode != FLUSH_ASYNC ||
        (has_spare && file->spare->terms.last == rounds->cut))
        return;
    if (file->is_rewritten && (!is_closed || has_spare || file->is_unclosed)) {
        carry_over(file);
    } else if (is_closed && flush_failure(file->flush)) {
        rounds->is_failing = true;
    } else if (is_closed) {
        file->is_owed = true;
        rounds->owed++;
        rounds_pace(file);
        if (!flush_is_coming(file->flush))
            home_request_flush(file, HASTE_BACKGROUND);
    }
}

static void end_hold(struct home_rounds *rounds)
{
    rounds->is_holding = false;
    task_wake_all(&rounds->changed);
}

/* Returns whether the round has failed here. */
static bool cut_and_await(struct home_rounds *rounds, uint64_t cut)
{
    rounds->cut = cut;
    rounds->cut_at = seconds_now();
    rounds->is_changed = rounds->is_failing = rounds->has_lost_patience = false;
    rounds->successors = 0;
    rounds->spared_at = 0;
    lag_note_cut(rounds);
    FOR_EACH_MARKED (rounds, file)
        take_into_round(file);
    for (const struct round_guest *guest = rounds->guests; guest; guest = guest->next)
        rounds->owed += guest->cut(guest->arg);
    end_hold(rounds);
    while (rounds->owed > 0)
        task_wait(&rounds->changed);
    return rounds->is_failing;
}

static void forgive_deleted(struct home_rounds *rounds)
{
    FOR_EACH_MARKED (rounds, file) {
        if (file->is_deleted && file->is_owed) {
            rounds_settle(file, true);
            home_review_later(file);
        }
    }
}

static bool is_released(const struct home_rounds *rounds, const struct kept_terms *terms)
{
    return kept_is_needless(terms, rounds->noted, rounds->ended);
}

/* The files learn what server/rounds/keeping.h has let go. */
static void note_releases(struct home_rounds *rounds, bool of_all)
{
    FOR_EACH_MARKED (rounds, file) {
        file->is_kept_in_place &= !of_all && !is_released(rounds, &file->kept);
        if (file->spare && file->spare->is_written && (of_all || is_released(rounds, &file->spare->terms))) {
            free(file->spare);
            file->spare = NULL;
        }
        rounds_pace(file);
    }
}

static void end_round(struct home_rounds *rounds, bool has_landed)
{
    rounds->ended = rounds->cut;
    rounds->has_failed = !has_landed;
    if (has_landed)
        rounds->noted = rounds->cut;
    lag_note_round_end(rounds, has_landed);
    keeping_release(rounds->server, rounds->system, rounds->noted, rounds->ended);
    note_releases(rounds, false);
}

int on_round(struct request *request, const struct round_message *message)
{
    struct home_rounds *rounds = rounds_of(request->server, message->system);
    uint64_t flag = 0;

    switch (message->step) {
    case ROUND_NO_CUT:
        end_hold(rounds);
        break;
    case ROUND_CUT:
        flag = cut_and_await(rounds, message->cut);
        break;
    case ROUND_FORGIVEN:
        forgive_deleted(rounds);
        break;
    case ROUND_LANDED:
        rounds->landed = rounds->ended = rounds->cut;
        pace_all(rounds);
        break;
    case ROUND_ASKED:
        flag = rounds->busy > 0 || keeping_has_any(rounds->server, rounds->system);
        break;
    case ROUND_FAILED:
    case ROUND_NOTED:
        end_round(rounds, message->step == ROUND_NOTED);
        break;
    }
    return reply_with(request, &flag, sizeof flag);
}

static void tell_of_full_disk(void *arg)
{
    struct home_rounds *rounds = arg;

    replies_free(rounds->server, peer_call_all(rounds->server, TO_PEER(out_of_space, rounds->system)));
    rounds->is_telling_of_space = false;
}

void rounds_note_full_disk(struct home_rounds *rounds)
{
    if (!rounds->server->is_stopping)
        task_start_once(&rounds->is_telling_of_space, tell_of_full_disk, rounds);
}

int on_out_of_space(struct request *request, const struct out_of_space_message *message)
{
    struct home_rounds *rounds = rounds_of(request->server, message->system);

    rounds->has_failed = true;
    rounds->is_failing |= rounds->owed > 0;
    forgive_deleted(rounds);
    keeping_release_all(rounds->server, rounds->system);
    note_releases(rounds, true);
    return 0;
}
