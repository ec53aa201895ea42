#include "recovery/duties.h"

#include "recovery/decider.h"
#include "recovery/replay.h"

static bool can_act(const struct part *part)
{
    return part->folder && !part->is_given_up;
}

static void adopt_decision(void *files, const struct decision *decision)
{
    struct planned_file *file = plan_find(files, decision->facts.file);

    if (file && decision->facts.revision > file->decision.facts.revision)
        decision_copy(&file->decision, decision);
}

/* The decisions are read last. A replay is posted after its decision, so no replay that was read is then
 * newer than the decisions. */
static int read_postings(const struct dead_run *run, struct planned_file *files)
{
    int error = 0;

    for (struct part *part = run->parts; !error && part < run->parts + run->count; part++) {
        size_t length = 0;

        error = board_get(&run->board, POSTING_REPLAYS, part->rank, (char **)&part->replays, &length);
        part->replay_count = length / sizeof *part->replays;
        error = error == -ENOENT ? 0 : error;
    }
    for (size_t rank = 0; !error && rank < run->count; rank++) {
        char *bytes = NULL;
        size_t length = 0;

        error = board_get(&run->board, POSTING_DECISIONS, (int)rank, &bytes, &length);
        error = error == -ENOENT ? 0 : error ? error : decisions_parse(bytes, length, adopt_decision, files);
        free(bytes);
    }
    return error;
}

static bool is_decided_by(const struct dead_run *run, const struct planned_file *file,
                          const struct part *part)
{
    return plan_decider(file, run->parts, run->count) == part->rank;
}

static bool is_ready_to_finish(const struct dead_run *run, const struct planned_file *file)
{
    return file->decision.facts.stage == DECISION_MADE && !file->decision.facts.failure &&
           plan_replay_progress(file, run->parts).is_complete;
}

/* Decides, or finishes, the files that this part has to. Posts the decisions if one has changed. */
static int act_as_decider(const struct dead_run *run, struct planned_file *files, struct part *part,
                          bool finishes)
{
    struct decider decider = {.part = part,
                              .parts = run->parts,
                              .count = run->count,
                              .state_dir = run->settings->state_dir,
                              .board_format = run->board_format};
    bool has_changed = false;
    char *bytes = NULL;
    size_t length = 0;

    for (struct planned_file *file = files; file; file = file->hh.next) {
        const uint64_t revision = file->decision.facts.revision;

        if (!is_decided_by(run, file, part))
            continue;
        if (!finishes && file->decision.facts.stage != DECISION_FINISHED)
            decider_decide(&decider, file);
        if (finishes && is_ready_to_finish(run, file))
            decider_finish(&decider, file);
        has_changed |= file->decision.facts.revision != revision;
        if (!run->is_all_here)
            decision_store(&file->decision, &bytes, &length);
    }
    int error =
        has_changed && bytes ? board_put(&run->board, POSTING_DECISIONS, part->rank, bytes, length) : 0;
    free(bytes);
    return error;
}

static int act_as_holder(const struct dead_run *run, const struct planned_file *files, struct part *part)
{
    struct replay *replays = NULL;
    size_t count = 0;
    bool has_changed = false;

    for (const struct planned_file *file = files; file; file = file->hh.next) {
        const struct replay *earlier = part_replay(part, file->noted.id);
        const bool is_due = plan_awaits_replay(file, part);

        if (is_due || earlier)
            APPEND(replays, count, is_due ? replay_file(file, part) : *earlier);
        has_changed |= is_due;
    }
    free(part->replays);
    part->replays = replays;
    part->replay_count = count;
    if (!has_changed || run->is_all_here)
        return 0;
    return board_put(&run->board, POSTING_REPLAYS, part->rank, replays, count * sizeof *replays);
}

static int act_once(const struct dead_run *run, struct planned_file *files)
{
    struct part *const end = run->parts + run->count;
    int error = 0;

    for (struct part *part = run->parts; !error && part < end; part++)
        error = can_act(part) ? act_as_decider(run, files, part, false) : 0;
    for (struct part *part = run->parts; !error && part < end; part++)
        error = can_act(part) ? act_as_holder(run, files, part) : 0;
    for (struct part *part = run->parts; !error && part < end; part++)
        error = can_act(part) ? act_as_decider(run, files, part, true) : 0;
    return error;
}

static bool has_missed_a_file(const struct dead_run *run, const struct planned_file *files)
{
    for (const struct planned_file *file = files; file; file = file->hh.next) {
        if (file->decision.facts.stage != DECISION_FINISHED &&
            (plan_failure(file, run->parts) == -ENOENT || plan_failure(file, run->parts) == -ESTALE))
            return true;
    }
    return false;
}

/* A file that was not found gets a second try, since a shared file system may answer for an old name from its
 * cache, and a moment later no longer. */
int duties_do(const struct dead_run *run, struct planned_file *files)
{
    int error = run->is_all_here ? 0 : read_postings(run, files);

    error = error ? error : act_once(run, files);
    return !error && has_missed_a_file(run, files) ? act_once(run, files) : error;
}
