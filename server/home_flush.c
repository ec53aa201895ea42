/* One flush, as the home conducts it: fence, prepare, write, finish, clean, unmark. */
#include "server/home.h"

#include "common/stamp.h"
#include "common/value.h"
#include "recovery/names.h"

#define LAST_PIECE_BYTES (256 * KIB)
#define SHARED_FROM (4 * MIB) /* Below this, the lead writes all. */
#define TRIES_AFTER_EIO 3

struct attempt {
    struct home_file *file;
    uint64_t number;
    uint64_t stamp;
    struct report fenced;
    struct report prepared;
    uint16_t *holders; /* In the order of their shares. */
    size_t holder_count;
};

static int fence(struct attempt *attempt)
{
    struct home_file *file = attempt->file;
    const size_t count = file->member_count;
    struct flush_holder *holders = must_have(calloc(count, sizeof *holders));

    attempt->stamp = home_fresh_stamp(file);
    struct report *reports = home_order_each(
        file, file->members, count, (struct order){.kind = ORDER_FENCE, .stamp = attempt->stamp}, NULL);
    for (size_t i = 0; i < count; i++) {
        if (reports[i].flags & REPORT_HOLDS)
            holders[attempt->holder_count++] = (struct flush_holder){reports[i].offset, file->members[i]};
    }
    flush_plan_sort(holders, attempt->holder_count);
    attempt->holders = must_have(calloc(count, sizeof *attempt->holders));
    for (size_t i = 0; i < attempt->holder_count; i++)
        attempt->holders[i] = holders[i].server;
    free(holders);
    attempt->fenced = reports_merge(reports, count);
    file->flush.covers_all = file->writers == 0 && !(attempt->fenced.flags & REPORT_WRITING);
    return attempt->fenced.status;
}

static bool is_diverted(const struct attempt *attempt)
{
    return attempt->prepared.flags & (REPORT_CHANGED | REPORT_RECREATED);
}

/* The last piece goes after the rest is synced, so a file that is not whole is short. Runs without the turn.
 */
static struct report write_out(const struct attempt *attempt)
{
    struct home_file *file = attempt->file;
    const uint64_t size = attempt->prepared.layout.size;
    const bool alone = size < SHARED_FROM || is_diverted(attempt);
    const size_t writers = alone ? 1 : attempt->holder_count;
    const struct order_tail tail = {.list = attempt->holders};
    struct order order = {.kind = ORDER_WRITE,
                          .flags = (file->flush.urgent ? ORDER_URGENT : 0) | (alone ? ORDER_SOLO : 0),
                          .size = size > 0 ? round_down(size - 1, LAST_PIECE_BYTES) : 0,
                          .stamp = is_diverted(attempt) ? 0 : file->flush.through,
                          .number = attempt->number,
                          .layout = attempt->prepared.layout,
                          .list_count = (uint32_t)attempt->holder_count};
    struct report report = {0};

    if (order.size > 0)
        report = reports_merge(
            home_order_each(file, alone ? &file->lead : attempt->holders, writers, order, &tail), writers);
    order.kind = ORDER_FINISH;
    if (!report.status)
        report = reports_merge(home_order_each(file, &file->lead, 1, order, &tail), 1);
    if (report.status)
        home_order_lead(file, (struct order){.kind = ORDER_ABORT});
    return report;
}

static int explain_failure(const struct attempt *attempt, const struct report *report)
{
    const char *path = attempt->file->path;
    const int error = report->status;
    const char *remedy = error == -ENOSPC || error == -EDQUOT ? "Free some space" : "Mend that";

    if (!range_is_empty(report->damage))
        return explain(error,
                       "cannot flush %s: its bytes %ju to %ju are damaged in the cache.\n"
                       "           Write them again, or delete the file.",
                       path, (uintmax_t)report->damage.start, (uintmax_t)report->damage.end);
    if (report->flags & REPORT_NO_FOLDER)
        remedy = "Make the folder again";
    return explain(
        error,
        "cannot flush %s: %s.\n           Its %s are safe in the cache. %s, then run `univistor flush`.",
        path, report->flags & REPORT_NO_FOLDER ? "its folder has vanished" : strerror(-error),
        size_text(attempt->fenced.dirty).text, remedy);
}

static int conclude(const struct attempt *attempt)
{
    struct home_file *file = attempt->file;
    struct order clean = {
        .kind = ORDER_CLEAN, .flags = file->writers ? 0 : ORDER_NO_WRITERS, .stamp = attempt->stamp};
    struct report report = home_order(file, clean);

    if (report.status)
        return explain_failure(attempt, &report);
    file->flush.through = attempt->stamp;
    file->resized = false;
    file->lingering = file->writers == 0 && report.flags & REPORT_WRITING;
    if (file->writers > 0 || file->lingering || report.dirty > 0) {
        home_order(file, (struct order){.kind = ORDER_RELEASE, .flags = ORDER_MARKED});
        return 0;
    }
    report.status = home_unmark(file);
    return report.status ? explain_failure(attempt, &report) : 0;
}

/* The real file does not have our bytes, so they stay dirty for as long as anyone writes. */
static int conclude_elsewhere(const struct attempt *attempt)
{
    struct home_file *file = attempt->file;
    struct flushes *flushes = &file->server->flushes;
    char beside[PATH_MAX];

    if (file->flush.covers_all) {
        home_order(file, (struct order){.kind = ORDER_PROBE, .flags = ORDER_NO_WRITERS});
        home_unmark(file);
        file->unlinked = attempt->prepared.flags & REPORT_RECREATED;
    }
    if (attempt->prepared.flags & REPORT_RECREATED)
        return 0;
    beside_path(beside, file->path, file->server->run, file->id);
    explain(-ESTALE,
            "something else changed %s while it was cached, so it is left as it is.\n"
            "           What was written through the cache is in %s.",
            file->path, beside);
    free(flushes->mishap);
    flushes->mishap = must_have(strdup(explanation(-ESTALE)));
    flushes->mishap_was_told = false;
    return explain(-ESTALE, "%s", flushes->mishap);
}

/* Has the turn at its start and at its end. */
static int try_once(struct attempt *attempt)
{
    struct home_file *file = attempt->file;

    if (fence(attempt))
        return explain_failure(attempt, &attempt->fenced);
    if (attempt->fenced.dirty == 0 && !file->resized)
        return conclude(attempt);

    attempt->prepared = home_order_lead(file, (struct order){.kind = ORDER_PREPARE,
                                                             .size = attempt->fenced.size,
                                                             .number = attempt->holder_count,
                                                             .stripes = file->wanted_stripes});
    if (attempt->prepared.status)
        return explain_failure(attempt, &attempt->prepared);
    if (attempt->prepared.flags & REPORT_DELETED) {
        file->unlinked = true;
        return 0;
    }
    const struct flush_plan *layout = &attempt->prepared.layout;
    if (layout->osts > 0)
        file->stripes = (struct stripe_hints){layout->unit, (int32_t)layout->osts, -1};

    turn_give(&file->turn);
    struct report written = write_out(attempt);
    turn_take(&file->turn);
    if (written.status)
        return written.status == -ECANCELED ? -ECANCELED : explain_failure(attempt, &written);
    return is_diverted(attempt) ? conclude_elsewhere(attempt) : conclude(attempt);
}

int home_flush(struct home_file *file)
{
    int error = -EIO;

    for (int tries = 0; error == -EIO && tries < TRIES_AFTER_EIO; tries++) {
        struct attempt attempt = {.file = file, .number = ++file->flush.attempts};

        error = file->marked && !file->unlinked ? try_once(&attempt) : 0;
        free(attempt.holders);
    }
    return error;
}
