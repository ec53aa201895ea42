#include "recovery/recovery.h"

#include "common/kept.h"
#include "recovery/remains.h"
#include "recovery/target.h"

#include <inttypes.h>

struct step {
    const struct recovery_terms *terms;
    struct recovery_state *state;
    uint64_t run;
    struct board board;
    char host[HOST_NAME_MAX + 1];
    struct station *stations; /* NULL without a manifest. */
    struct part *parts;
    size_t count;
    bool all_here; /* So the board is not needed. */
};

static const char *host_of(const struct step *step, size_t rank)
{
    return step->stations             ? step->stations[rank].host
           : step->parts[rank].folder ? step->host
                                      : "an unknown host";
}

static bool is_given_up(const struct step *step, size_t rank)
{
    char as_path[sizeof step->stations->host + 1];

    snprintf(as_path, sizeof as_path, "/%s", host_of(step, rank));
    return step->terms->lost_hosts && pattern_list_matches(step->terms->lost_hosts, as_path);
}

static void make_parts(struct step *step, size_t count)
{
    step->count = count;
    step->parts = must_have(calloc(count, sizeof *step->parts));
    for (size_t rank = 0; rank < count; rank++)
        step->parts[rank] = (struct part){.rank = (int)rank, .run = step->run};
}

static int load_remnant(struct step *step, const struct remnant *remnant)
{
    struct part part;
    int error = remnant_load(remnant, &part);

    if (error)
        return error == -ENOENT ? 0 : error;
    if (!step->parts && part.server_count > 0)
        make_parts(step, part.server_count);
    if (step->parts && (size_t)part.rank < step->count) {
        step->parts[part.rank] = part;
        return 0;
    }
    /* Its server died before it had written a word. */
    if (!part.flaws)
        remnant_remove(&part);
    error = part.flaws ? -EBADMSG : 0;
    part_free(&part);
    return error;
}

static int load_local_parts(struct step *step)
{
    struct remains remains = {0};
    int error = 0;

    remains_add_run_dir(&remains, step->terms->settings->run_dir);
    for (size_t rank = 0; step->stations && rank < step->count; rank++) {
        if (strcmp(step->stations[rank].host, step->host) == 0)
            remains_add_folder(&remains, step->stations[rank].folder);
    }
    for (size_t i = 0; i < remains.count; i++)
        step->state->alive |= remains.all[i].run == step->run && remnant_is_alive(&remains.all[i]);
    for (size_t i = 0; !error && !step->state->alive && i < remains.count; i++)
        error = remains.all[i].run == step->run ? load_remnant(step, &remains.all[i]) : 0;
    remains_free(&remains);
    return error;
}

/* Recovery is about to change these files itself, and must not take that for another program's work. */
static int claim_unchanged_files(const struct step *step, struct part *part)
{
    struct catalog catalog = {part->catalog_fd, part->parsed_length};
    struct target target;
    int error = 0;

    for (struct noted_file *file = part->files; !error && file; file = file->hh.next) {
        if (file->dropped || !file->disk.kind || file->disk.value || part->flaws & PART_DAMAGED)
            continue;
        target_find(&target, file, step->run, step->terms->settings->state_dir);
        target_close(&target);
        if (target.fate != FATE_MARKED)
            continue;
        file->disk.value = true;
        error = catalog.length == part->parsed_length && ftruncate(catalog.fd, (off_t)catalog.length) != 0
                    ? -errno
                    : catalog_append(&catalog, &file->disk, NULL);
    }
    if (error || catalog.length == part->parsed_length)
        return error;

    struct remnant again = {step->run, part->rank, must_have(strdup(part->folder))};
    part_free(part);
    error = remnant_load(&again, part);
    free(again.folder);
    return error;
}

static int learn_part(struct step *step, struct part *part)
{
    const size_t rank = (size_t)part->rank;
    char *bytes;
    size_t length;
    int error = 0;

    if (part->folder) {
        error = claim_unchanged_files(step, part);
        if (!error)
            error = part_scan_logs(part, is_given_up(step, rank));
    } else if (board_has(&step->board, part->rank, "summary")) {
        error = board_get(&step->board, part->rank, "summary", &bytes, &length);
        return error ? error : part_parse_summary(part, bytes, length);
    } else if (is_given_up(step, rank) || strcmp(host_of(step, rank), step->host) == 0) {
        part->known = true;
        part->flaws = PART_LOST;
    }
    if (error || !part->known || step->all_here || board_has(&step->board, part->rank, "summary"))
        return error;
    return part_put_summary(part, &step->board);
}

static void wait_for(struct step *step, size_t rank)
{
    char *before = step->state->waiting_for;

    for (size_t earlier = 0; before && earlier < rank; earlier++) {
        if (step->parts[earlier].awaited && strcmp(host_of(step, earlier), host_of(step, rank)) == 0)
            return;
    }
    step->parts[rank].awaited = true;
    if (asprintf(&step->state->waiting_for, "%s%s%s", before ? before : "", before ? "," : "",
                 host_of(step, rank)) < 0)
        fatal(-ENOMEM);
    free(before);
}

static int replay_part(const struct step *step, struct part *part, const struct planned_file *files)
{
    struct replayed *all = NULL;
    size_t count = 0;
    struct target target;

    for (const struct planned_file *file = files; file; file = file->hh.next) {
        const struct replayed *before = part_replayed(part, file->noted.id);
        struct replayed now = before ? *before : (struct replayed){.status = -EAGAIN};

        if (now.status != 0 && now.status != -EBADMSG) {
            int error = target_find(&target, &file->noted, step->run, step->terms->settings->state_dir);
            now = error ? (struct replayed){file->noted.id, error, -1, {0, 0}}
                        : target_replay(&target, file, part);
            target_close(&target);
        }
        APPEND(all, count, now);
    }
    free(part->replayed);
    part->replayed = all;
    part->replayed_count = count;
    return step->all_here
               ? 0
               : board_put(&step->board, part->rank, "replayed", all ? (void *)all : "", count * sizeof *all);
}

static bool has_failure(const struct part *part)
{
    for (size_t i = 0; i < part->replayed_count; i++) {
        if (part->replayed[i].status != 0 && part->replayed[i].status != -EBADMSG)
            return true;
    }
    return false;
}

static int replay_parts(struct step *step, const struct planned_file *files)
{
    for (struct part *part = step->parts; part < step->parts + step->count; part++) {
        size_t length = 0;
        int error = board_get(&step->board, part->rank, "replayed", (char **)&part->replayed, &length);

        part->replayed_count = length / sizeof *part->replayed;
        if (part->folder)
            error = replay_part(step, part, files);
        else if (part->record_count == 0)
            error = 0;
        if (error && (part->folder || error != -ENOENT))
            return error;
        if (!part->folder && (error || (has_failure(part) && step->terms->retries)))
            wait_for(step, (size_t)part->rank);
    }
    return 0;
}

static int finish_files(struct step *step, const struct planned_file *files)
{
    const char *state_dir = step->terms->settings->state_dir;
    struct target target;
    int failure = 0;

    for (const struct planned_file *file = files; file; file = file->hh.next) {
        const char *flawed = file->flawed_part < 0 ? "" : host_of(step, (size_t)file->flawed_part);
        int result = target_find(&target, &file->noted, step->run, state_dir);

        if (!result)
            result = target_finish(&target, file, step->parts, step->count, flawed, step->terms->out);
        target_close(&target);
        step->state->has_losses |= result > 0;
        if (result < 0)
            log_warning("cannot finish %s: %s.", target.path, strerror(-result));
        failure = result < 0 ? result : failure;
    }
    fflush(step->terms->out);
    if (failure)
        return explain(failure, "some files are not finished. Their bytes are safe");
    for (size_t rank = 0; rank < step->count; rank++) {
        if (!step->parts[rank].flaws)
            continue;
        fprintf(step->terms->out,
                "The cache of server %zu on %s is %s. Files that it had not flushed keep their marks.\n",
                rank, host_of(step, rank), step->parts[rank].flaws & PART_LOST ? "lost" : "damaged");
        step->state->has_losses = true;
    }
    kept_resolve(state_dir, step->run, !step->state->has_losses);
    return step->all_here && !step->stations ? 0 : board_put(&step->board, -1, "finished", "", 0);
}

static int clean_up(struct step *step)
{
    for (struct part *part = step->parts; part < step->parts + step->count; part++) {
        bool is_here = strcmp(host_of(step, (size_t)part->rank), step->host) == 0;

        if (part->folder)
            remnant_remove(part);
        if (step->all_here || board_has(&step->board, part->rank, "removed"))
            continue;
        if (is_here || is_given_up(step, (size_t)part->rank))
            board_put(&step->board, part->rank, "removed", "", 0);
        else if (step->stations)
            wait_for(step, (size_t)part->rank);
    }
    step->state->only_tidying = true;
    if (!step->state->waiting_for && step->terms->out)
        board_remove(&step->board);
    return 0;
}

static bool has_open_files(const struct step *step)
{
    for (const struct part *part = step->parts; part < step->parts + step->count; part++) {
        for (const struct noted_file *file = part->files; file; file = file->hh.next) {
            if (!file->dropped)
                return true;
        }
    }
    return false;
}

static int advance(struct step *step)
{
    int error = 0;

    step->all_here = true;
    for (size_t rank = 0; rank < step->count; rank++)
        step->all_here &= strcmp(host_of(step, rank), step->host) == 0;
    /* The manifest is put up before any file is opened, and goes first when the servers stop well. */
    if (board_has(&step->board, -1, "finished") || (!step->stations && !has_open_files(step)))
        return clean_up(step);
    for (size_t rank = 0; !error && rank < step->count; rank++) {
        error = learn_part(step, &step->parts[rank]);
        if (!error && !step->parts[rank].known)
            wait_for(step, rank);
    }
    step->state->summaries_only = step->state->waiting_for != NULL;
    if (error || step->state->waiting_for)
        return error;

    struct planned_file *files = plan_files(step->parts, step->count);
    error = replay_parts(step, files);
    bool finishes = !error && !step->state->waiting_for && step->terms->out;
    if (finishes)
        error = finish_files(step, files);
    plan_free(files);
    return finishes && !error ? clean_up(step) : error;
}

int recovery_step(const struct recovery_terms *terms, uint64_t run, struct recovery_state *state)
{
    struct step step = {
        .terms = terms, .state = state, .run = run, .board = board_of(terms->settings->state_dir, run)};
    size_t count = 0;
    int lock = board_lock(&step.board, true);

    *state = (struct recovery_state){.alive = lock == -EWOULDBLOCK};
    if (state->alive)
        return 0;
    if (lock >= 0)
        close(lock);
    gethostname(step.host, sizeof step.host);
    int error = board_read_manifest(&step.board, &step.stations, &count);
    if (!error)
        make_parts(&step, count);
    if (!error || error == -ENOENT)
        error = load_local_parts(&step);
    /* Servers that were stopping, or another recovery, may have removed it all meanwhile. */
    if (!error && !state->alive && step.parts && (!step.stations || board_has(&step.board, -1, "manifest")))
        error = advance(&step);
    for (size_t rank = 0; rank < step.count; rank++)
        part_free(&step.parts[rank]);
    free(step.parts);
    free(step.stations);
    if (error == -EPROTO)
        return explain(
            error, "run %016" PRIx64 " was of a later release of UniviStor. Recover it with that one.", run);
    if (!error)
        return 0;
    return explain(
        error, "cannot recover run %016" PRIx64 ": %s.\n           Mend that, then run `univistor recover`.",
        run, explanation(error));
}
