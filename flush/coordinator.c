#include "flush/coordinator.h"

#include "common/fatal.h"
#include "common/value.h"
#include "flush/target.h"

#define END_BYTES (256 * KIB)
#define MOST_TRIES 3

struct attempt {
    const struct flush_host *host;
    void *file;
    uint64_t run;
    uint64_t id;
    struct flush_progress *progress;
    struct flush_snapshot snapshot;
    struct preparation preparation;
    struct range damage;
};

static int explain_failure(const struct attempt *attempt, int error)
{
    const char *path = attempt->host->path(attempt->file);
    const char *remedy = error == -ENOSPC || error == -EDQUOT ? "Free some space"
                         : error == -ERR_NO_FOLDER            ? "Make the folder again"
                                                              : "Mend that";

    if (error == -ERR_DAMAGED)
        return explain(error,
                       "cannot flush %s: its bytes %ju to %ju are damaged in the cache.\n"
                       "           Write them again, or delete the file.",
                       path, (uintmax_t)attempt->damage.start, (uintmax_t)attempt->damage.end);
    return explain(
        error,
        "cannot flush %s: %s.\n           Its %s are safe in the cache. %s, then run `univistor flush`.",
        path, error_text(error), size_text(attempt->snapshot.dirty).text, remedy);
}

/* Writes the body, and once that is synced the end. Only the primary can reach a new target. */
static int write_target(struct attempt *attempt)
{
    const struct flush_host *host = attempt->host;
    const struct flush_snapshot *snapshot = &attempt->snapshot;
    const bool in_place = attempt->preparation.fate == FATE_IN_PLACE;
    const uint64_t size = attempt->preparation.plan.size;
    uint16_t *holders = must_have(calloc(snapshot->holder_count + 1, sizeof *holders));
    struct share_terms terms = {.attempt = attempt->progress->attempts,
                                .newer_than = in_place ? attempt->progress->through : 0,
                                .through = in_place && snapshot->is_for_room ? snapshot->stamp : UINT64_MAX,
                                .range = {0, size > 0 ? round_down(size - 1, END_BYTES) : 0},
                                .plan = attempt->preparation.plan,
                                .holder_count = (uint32_t)snapshot->holder_count,
                                .writer_count = (uint32_t)snapshot->writer_count,
                                .alone = size < SPREAD_FROM || !in_place || snapshot->holder_count == 1,
                                .urgent = host->is_urgent(attempt->file)};

    flush_plan_sort(snapshot->holders, snapshot->writer_count);
    for (size_t i = 0; i < snapshot->holder_count; i++)
        holders[i] = snapshot->holders[i].server;
    int error =
        range_is_empty(terms.range) ? 0 : host->write(attempt->file, &terms, holders, &attempt->damage);
    terms.range = (struct range){terms.range.end, size};
    terms.alone = true;
    if (!error)
        error = host->finish(attempt->file, &terms, holders, snapshot->time, &attempt->damage);
    if (error)
        host->abort(attempt->file);
    free(holders);
    return error;
}

/* Nothing is evicted before every member has recorded the flush. Otherwise recovery could replay one member's
 * old write over another's newer one, which was flushed and then evicted. */
static int conclude_in_place(const struct attempt *attempt)
{
    bool is_behind;
    int error = attempt->host->record(attempt->file, &attempt->snapshot, &is_behind);

    if (error)
        return error;
    attempt->progress->through = attempt->snapshot.stamp;
    if (!is_behind)
        return attempt->host->unmark(attempt->file, true);
    attempt->host->allow_eviction(attempt->file);
    return 0;
}

/* The user's file does not have our bytes, so they stay dirty for as long as anyone writes. */
static int conclude_elsewhere(const struct attempt *attempt)
{
    const bool is_final = attempt->host->is_unchanged(attempt->file);

    if (attempt->preparation.fate == FATE_RECREATED) {
        if (is_final)
            attempt->host->note_deleted(attempt->file);
        return 0;
    }
    int error = is_final ? attempt->host->unmark(attempt->file, false) : 0;
    if (is_final && !error && attempt->preparation.fate == FATE_RESCUED)
        attempt->host->note_deleted(attempt->file);
    return error ? error : -ERR_DIVERTED;
}

static int try_once(struct attempt *attempt)
{
    const struct flush_host *host = attempt->host;
    const struct flush_snapshot *snapshot = &attempt->snapshot;
    int error = host->publish(attempt->file, &attempt->snapshot);

    if (!error && snapshot->dirty == 0 && !snapshot->is_resized)
        return conclude_in_place(attempt);
    if (!error)
        error = host->prepare(attempt->file, snapshot->size, (uint32_t)snapshot->writer_count,
                              &attempt->preparation);
    if (error)
        return error;
    if (attempt->preparation.fate == FATE_POSTPONED)
        return -ERR_NO_FOLDER;
    if (attempt->preparation.fate == FATE_RESCUED && host->is_doomed(attempt->file)) {
        host->abort(attempt->file);
        attempt->preparation.fate = FATE_DROPPED;
    }
    if (attempt->preparation.fate == FATE_DROPPED) {
        host->note_deleted(attempt->file);
        return 0;
    }
    error = write_target(attempt);
    if (error)
        return error;
    return attempt->preparation.fate == FATE_IN_PLACE ? conclude_in_place(attempt)
                                                      : conclude_elsewhere(attempt);
}

static int explain_diversion(const struct attempt *attempt)
{
    const char *path = attempt->host->path(attempt->file);
    char beside[PATH_MAX];

    target_name_beside(beside, path, attempt->run, attempt->id, "");
    if (attempt->preparation.fate == FATE_RESCUED)
        return explain(
            -ERR_DIVERTED,
            "%s was deleted, or moved to another file system, before its bytes had arrived. A moved "
            "copy is not whole.\n           What was written through the cache is in %s.",
            path, beside);
    return explain(-ERR_DIVERTED,
                   "something else changed %s while it was cached, so it is left as it is.\n"
                   "           What was written through the cache is in %s.",
                   path, beside);
}

int flush_conduct(const struct flush_host *host, void *file, uint64_t run, uint64_t id,
                  struct flush_progress *progress)
{
    for (int tries = 1;; tries++) {
        struct attempt attempt = {.host = host, .file = file, .run = run, .id = id, .progress = progress};

        progress->attempts++;
        int error = try_once(&attempt);
        free(attempt.snapshot.holders);
        if (error == -ERR_DIVERTED)
            return explain_diversion(&attempt);
        if ((error != -EIO && error != -ERR_NO_NAME && error != -ESTALE && error != -ENOENT) ||
            tries == MOST_TRIES)
            return error ? explain_failure(&attempt, error) : 0;
    }
}
