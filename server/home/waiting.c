#include "server/home/waiting.h"

#include "common/clock.h"
#include "server/home/file.h"
#include "server/home/flushing.h"
#include "server/home/rounds.h"
#include "server/rounds/cutter.h"

#define WATCH_SECONDS 1.0
#define LAG_POLL_SECONDS 0.01

struct watcher {
    struct home_file *file;
    double deadline;
    int error;
    struct watcher *prev, *next;
};

static void watch_progress(void *arg)
{
    struct home_rounds *rounds = arg;

    for (task_sleep(WATCH_SECONDS); rounds->watchers && !rounds->server->is_stopping;
         task_sleep(WATCH_SECONDS)) {
        const struct survey survey =
            cutter_survey(rounds->server, rounds->system, WATCH_SECONDS / 2, INFINITY);

        for (struct watcher *watcher = rounds->watchers; watcher; watcher = watcher->next) {
            watcher->error = survey.stalled_for >= STALL_SECONDS ? -ERR_STALLED
                             : seconds_now() > watcher->deadline ? -ERR_WOULD_WAIT
                                                                 : 0;
            if (watcher->error)
                task_wake_all(&watcher->file->changed);
        }
    }
    rounds->is_watching_progress = false;
}

static void count_waiter(struct home_file *file, bool is_for_room, int change)
{
    if (is_for_room)
        file->room_waiters += (unsigned)change;
    else
        flush_count_waiter(file->flush, change);
}

/* Has all that was written to the file flushed in its turn, and waits. -ERR_STALLED if its file system
 * stalls, and -ERR_WOULD_WAIT after about `patience` seconds. */
static int await_turn(struct home_file *file, double patience, bool is_for_room)
{
    struct home_rounds *rounds = file->rounds;
    struct watcher watcher = {.file = file, .deadline = seconds_now() + patience - WATCH_SECONDS / 2};

    if (!home_is_marked(file) || flush_failure(file->flush))
        return home_is_marked(file) ? flush_result(file->flush) : 0;
    home_use(file);
    DL_APPEND(rounds->watchers, &watcher);
    task_start_once(&rounds->is_watching_progress, watch_progress, rounds);
    const uint64_t number = home_request_flush(file, HASTE_IN_ORDER);
    count_waiter(file, is_for_room, 1);
    while (!watcher.error && !flush_has_ended(file->flush, number) && file->state != FILE_GONE)
        task_wait(&file->changed);
    count_waiter(file, is_for_room, -1);
    DL_DELETE(rounds->watchers, &watcher);
    const int error = watcher.error ? explain(watcher.error, "%s is not on disk yet: %s.", file->path,
                                              error_text(watcher.error))
                                    : home_await_flush(file, number);
    home_unuse(file);
    return error;
}

int on_await_file(struct request *request, const struct await_file_message *message)
{
    struct home_file *file = home_find(request->server, message->file);

    if (!file || file->is_deleted || !home_flushes_unasked(file))
        return 0;
    return await_turn(file, message->patience, false);
}

int on_needs_space(struct request *request, const struct needs_space_message *message)
{
    struct home_file *file = home_find(request->server, message->file);

    return file ? await_turn(file, INFINITY, true) : 0;
}

static int explain_lag(int error, const char *why, const char *path, double lag)
{
    return explain(
        error,
        "%s is closed and safe in the cache, but data from %.0f s ago is not on disk, which is more "
        "than UNIVISTOR_MAX_LAG allows: %s.\n           See `univistor status`",
        path, lag, why);
}

int home_await_lag(const struct home_file *file, double max_lag)
{
    struct home_rounds *rounds = file->rounds;
    const double began = seconds_now();
    int error = 0;

    /* The lag grows no faster than time passes. */
    if (began - rounds->lag_free_at <= max_lag)
        return 0;
    rounds->busy++;
    for (double staleness = 0; !error && !rounds->server->is_stopping; staleness = LAG_POLL_SECONDS) {
        const double asked_at = seconds_now() - staleness;
        const struct survey survey = cutter_survey(rounds->server, rounds->system, staleness, max_lag);
        const double lag = survey_lag(&survey);

        rounds->lag_free_at = asked_at - lag;
        if (lag <= max_lag)
            break;
        if (survey.failed_lag > 0 && (survey.failed_lag > max_lag || survey.lag <= max_lag))
            error = explain_lag(-EIO, "a flush has failed", file->path, lag);
        else if (survey.stalled_for >= STALL_SECONDS && seconds_now() - began > WATCH_SECONDS)
            error = explain_lag(-ERR_STALLED, error_text(-ERR_STALLED), file->path, lag);
        else
            task_sleep(LAG_POLL_SECONDS);
    }
    rounds->busy--;
    rounds_stir(rounds, STIR_END);
    rounds->server->activity.waited_seconds += seconds_now() - began;
    return error;
}
