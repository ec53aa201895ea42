#include "recovery/step.h"

#include "common/abandoned.h"
#include "common/bridge_list.h"
#include "common/direct_calls.h"
#include "recovery/dead_run.h"
#include "recovery/deferred.h"
#include "recovery/duties.h"
#include "recovery/kept_files.h"
#include "recovery/leftovers.h"
#include "recovery/report.h"
#include "recovery/silence.h"

#include <inttypes.h>

struct step {
    const struct step_terms *terms;
    struct step_result *result;
    struct dead_run run;
    struct planned_file *files;
    struct deferred_report deferred;
    bool *is_awaited; /* By rank. */
};

static void count_progress(struct step *step, uint64_t fact)
{
    step->result->progress = checksum((uint64_t[]){step->result->progress, fact}, 2 * sizeof fact);
}

static void wait_for(struct step *step, size_t rank)
{
    const char *host = dead_run_host(&step->run, rank);

    if (step->is_awaited[rank])
        return;
    for (size_t other = 0; other < step->run.count; other++)
        step->is_awaited[other] |= strcmp(dead_run_host(&step->run, other), host) == 0;
    hosts_add(&step->result->waiting_for, host);
    count_progress(step, rank);
}

static void wait_unless_failed(struct step *step, int rank, bool has_failed)
{
    if (!step->run.parts[rank].folder && (!has_failed || step->terms->retries))
        wait_for(step, (size_t)rank);
}

/* Notes the nodes that the file waits for. */
static void find_awaited(struct step *step, const struct planned_file *file)
{
    const struct decision_facts *facts = &file->decision.facts;
    const int decider = plan_decider(file, step->run.parts, step->run.count);
    const struct replay_progress progress = plan_replay_progress(file, step->run.parts);

    count_progress(step, facts->stage);
    count_progress(step, facts->target);
    if (file->decision.path)
        count_progress(step, checksum(file->decision.path, strlen(file->decision.path)));
    if (facts->stage == DECISION_FINISHED || decider < 0)
        return;
    /* If a holder has failed, the decider may find that the target is no longer there. */
    if (facts->stage == DECISION_NONE || progress.is_complete || progress.failure)
        wait_unless_failed(step, decider, facts->failure || progress.failure);
    for (size_t i = 0; i < file->holder_count; i++) {
        const struct part *holder = &step->run.parts[file->holders[i]];

        if (plan_awaits_replay(file, holder))
            wait_unless_failed(step, holder->rank, plan_replay_of(file, holder) != NULL);
    }
}

/* The job script goes on on this node, which may remember the file from before others finished it. */
static void renew_view(const struct dead_run *run, const struct planned_file *file)
{
    const int fd =
        run->is_all_here || !file->decision.path ? -1 : direct_open(AT_FDCWD, file->decision.path, O_PATH, 0);

    if (fd >= 0) {
        file_renew_and_wait(fd);
        close(fd);
    }
}

/* Returns the error that keeps the file from being finished, or 0. */
static int tell_of_file(struct step *step, const struct planned_file *file)
{
    const struct dead_run *run = &step->run;
    const struct replay_progress progress = plan_replay_progress(file, run->parts);
    const int failure = plan_failure(file, run->parts);

    if (file->decision.facts.stage == DECISION_FINISHED) {
        const char *host = progress.flawed_part < 0 ? NULL : dead_run_host(run, (size_t)progress.flawed_part);
        renew_view(run, file);
        step->result->has_losses |= report_file(file, run->parts, host, step->terms->out);
        return 0;
    }
    if (plan_decider(file, run->parts, run->count) < 0) {
        step->result->has_losses = true;
        return 0;
    }
    INVARIANT(failure);
    log_warning("cannot finish %s: %s.",
                file->decision.path && *file->decision.path ? file->decision.path : file->noted.path,
                error_text(failure));
    return failure;
}

static enum successors successors_of(const struct step *step)
{
    if (step->result->has_losses)
        return SUCCESSORS_LOST;
    for (const struct planned_file *file = step->files; file; file = file->hh.next) {
        if (file->noted.closed && file->decision.facts.fate == FATE_IN_PLACE)
            return SUCCESSORS_ARRIVED;
    }
    return SUCCESSORS_UNSEEN;
}

static int tell_and_finish_run(struct step *step)
{
    const struct dead_run *run = &step->run;
    int failure = 0;

    for (const struct planned_file *file = step->files; file; file = file->hh.next) {
        const int error = tell_of_file(step, file);
        failure = error ? error : failure;
    }
    for (size_t rank = 0; !failure && rank < run->count; rank++) {
        const struct part *part = &run->parts[rank];

        if (part->copied_by)
            fprintf(step->terms->out, "Server %zu on %s was given up. Its partner was on %s.\n", rank,
                    dead_run_host(run, rank), dead_run_host(run, (size_t)part->copied_by->rank));
        else if (part->flaws)
            fprintf(step->terms->out,
                    "The cache of server %zu on %s is %s. Files that it had not flushed keep their marks: "
                    "`univistor verify FOLDER` lists them.\n",
                    rank, dead_run_host(run, rank), part->flaws & PART_LOST ? "lost" : "damaged");
        step->result->has_losses |= part->flaws != 0 && !part->copied_by;
    }
    const int lost_drafts = failure ? 0 : deferred_finish(run, &step->deferred, step->terms->out);
    step->result->has_losses |= lost_drafts > 0;
    fflush(step->terms->out);
    if (lost_drafts < 0)
        return lost_drafts;
    if (failure)
        return explain(failure, "some files are not finished. Their bytes are safe");
    if (step->result->has_losses)
        abandoned_note(run->settings->state_dir, run->id);
    kept_resolve(run->settings->state_dir, run->id, successors_of(step));
    return run->roster || !run->is_all_here ? board_put(&run->board, POSTING_FINISHED, 0, "", 0) : 0;
}

static void remove_logs(struct step *step)
{
    const struct dead_run *run = &step->run;
    struct part *const end = run->parts + run->count;

    /* All catalogs drop their files first. If this is killed, the next recovery then does not take the logs
     * that are gone for lost. */
    for (struct part *part = run->parts; part < end; part++) {
        if (part->folder)
            leftover_drop_files(part);
    }
    for (struct part *part = run->parts; part < end; part++) {
        const size_t rank = (size_t)part->rank;

        if (part->folder)
            leftover_remove(part);
        if (run->is_all_here || !run->roster || board_has(&run->board, POSTING_REMOVED, part->rank) == 1)
            continue;
        if (dead_run_is_here(run, rank) || dead_run_is_among(run, rank, step->terms->lost_hosts))
            board_put(&run->board, POSTING_REMOVED, part->rank, "", 0);
        else
            wait_for(step, rank);
    }
    step->result->awaited = AWAITS_REMOVALS;
    for (const struct part *part = run->parts; part < end; part++) {
        if (part->folder && part->instance)
            bridge_list_remove(run->settings->state_dir, part->instance, run->id);
    }
    if (!step->result->waiting_for && step->terms->out)
        board_remove(&run->board);
}

/* The lost nodes will never remove these logs themselves. Only a copy of the catalog names them. */
static void remove_shared_logs_of_lost_parts(const struct dead_run *run)
{
    for (const struct part *part = run->parts; part < run->parts + run->count; part++) {
        for (enum tier tier = TIER_BB; part->copied_by && tier < TIER_COUNT; tier++) {
            if (part->logs[tier].path)
                direct_unlink(AT_FDCWD, part->logs[tier].path, 0);
        }
    }
}

static bool has_open_files(const struct dead_run *run)
{
    for (const struct part *part = run->parts; part < run->parts + run->count; part++) {
        for (const struct noted_file *file = part->files; file; file = file->hh.next) {
            if (!file->dropped)
                return true;
        }
        if (part->deferred[0] && run->is_all_here)
            return true;
    }
    return false;
}

static int restore_drafts(struct step *step)
{
    for (size_t rank = 0; rank < step->run.count; rank++) {
        const int result = deferred_restore(&step->run, &step->run.parts[rank], &step->deferred);

        if (result < 0)
            return result;
        if (result > 0)
            wait_for(step, rank);
        count_progress(step, (uint64_t)result);
    }
    return 0;
}

/* Returns 1 if the logs are no longer needed. */
static int advance(struct step *step)
{
    struct dead_run *run = &step->run;
    /* The roster is posted before any file is opened, and goes first when the servers stop well. */
    int error = !run->roster && !has_open_files(run) ? 1 : board_has(&run->board, POSTING_FINISHED, 0);

    for (size_t rank = 0; !error && rank < run->count; rank++) {
        error = dead_run_learn(run, &run->parts[rank], step->terms->lost_hosts);
        if (!error && !run->parts[rank].known)
            wait_for(step, rank);
    }
    if (error || step->result->waiting_for || (error = dead_run_use_copies(run)) != 0)
        return error;
    step->result->awaited = AWAITS_FILES;
    step->files = plan_files(run->parts, run->count);
    error = duties_do(run, step->files);
    for (const struct planned_file *file = step->files; !error && file; file = file->hh.next)
        find_awaited(step, file);
    if (!error && !step->result->waiting_for)
        error = restore_drafts(step);
    if (error || step->result->waiting_for || !step->terms->out)
        return error;
    error = tell_and_finish_run(step);
    if (!error && !step->result->has_losses)
        remove_shared_logs_of_lost_parts(run);
    return error ? error : 1;
}

/* The user may be wrong about which host is lost, so this only has the servers call the roll. They end if
 * they find it silent. */
static void end_waiting_servers(struct step *step)
{
    const struct dead_run *run = &step->run;
    const char *lost = step->terms->lost_hosts;
    const char *folder = dead_run_live_folder(run);
    size_t rank = 0;

    while (rank < run->count && (dead_run_is_here(run, rank) || !dead_run_is_among(run, rank, lost)))
        rank++;
    if (rank == run->count)
        return;
    if (folder) {
        step->result->is_dying |= step->terms->call_roll(folder);
    } else if (run->is_dying && rank == 0) { /* Its lock has outlived it. */
        board_put(&run->board, POSTING_SILENT, 0, dead_run_host(run, 0), strlen(dead_run_host(run, 0)) + 1);
    } else if (step->terms->out) {
        step->result->is_dying = false;
        step->result->awaited = run->is_dying ? AWAITS_SUMMARIES : AWAITS_ROLL_CALL;
        for (rank = 0; rank < run->count; rank++) {
            if (!dead_run_is_here(run, rank) && !dead_run_is_among(run, rank, lost))
                wait_for(step, rank);
        }
    }
}

int recovery_step(const struct step_terms *terms, uint64_t run, struct step_result *result)
{
    struct step step = {.terms = terms, .result = result};
    int error = dead_run_open(&step.run, terms->settings, run, terms->lost_hosts);

    *result =
        (struct step_result){.is_dying = step.run.is_dying,
                             .is_alive_elsewhere = step.run.is_alive && dead_run_has_other_hosts(&step.run)};
    /* A step for a recovery on another node answers on the board, and what has begun there goes on there. */
    step.run.is_all_here &= terms->out && board_has(&step.run.board, POSTING_SUMMARY, 0) == 0;
    step.is_awaited = must_have(calloc(step.run.count + 1, sizeof *step.is_awaited));
    if (!error && step.run.is_alive && step.run.roster)
        end_waiting_servers(&step);
    else if (!error && !step.run.is_alive && step.run.parts)
        error = advance(&step);
    if (error > 0)
        remove_logs(&step);
    count_progress(&step, result->awaited);
    plan_free(step.files);
    free(step.deferred.text);
    free(step.is_awaited);
    dead_run_close(&step.run);
    if (error == -ERR_LATER_FORMAT)
        return explain(
            error, "run %016" PRIx64 " was of a later release of UniviStor. Recover it with that one.", run);
    if (error >= 0 || error == -ERR_IN_USE)
        return error < 0 ? error : 0;
    return explain(
        error, "cannot recover run %016" PRIx64 ": %s.\n           Mend that, then run `univistor recover`.",
        run, explanation(error));
}
