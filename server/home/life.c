#include "server/home/life.h"

#include "common/clock.h"
#include "server/home/file.h"
#include "server/home/flush_host.h"
#include "server/home/flushing.h"
#include "server/home/rounds.h"
#include "server/home/spare.h"
#include "server/home/versions.h"
#include "server/hosts/workflow.h"
#include "server/member/drain.h"
#include "server/member/share.h"
#include "server/runtime/loop.h"

#include <math.h>

#define DOOM_SECONDS 2.0 /* A deletion that has not happened by then has failed. */

void home_tell_workflow(const struct home_file *file, enum notice notice)
{
    if (file->is_coupled && !file->is_deleted)
        workflow_host_notice(file->server, file->path, notice);
}

void home_recount(struct home_file *file)
{
    if (file->state != FILE_STRAYS)
        return;
    const struct report report = home_order(file, ORDER_TO(query, .admits = ADMIT_READERS));
    home_note_strays(file, &report);
}

void home_drop(struct home_file *file)
{
    /* The hold keeps a flush from beginning while this waits. */
    flush_count_hold(file->flush, 1);
    versions_end(file, false);
    if (home_is_marked(file) && file->is_deleted)
        home_order_primary(file, ORDER_TO(abandon));
    home_order(file, ORDER_TO(drop));
    flush_withdraw(file->flush);
    flush_count_hold(file->flush, -1);
    home_step(file, DROPPED);
}

static bool is_needless(const struct home_file *file)
{
    if (file->state == FILE_GONE || file->counts.opens > 0 || file->is_owed)
        return false;
    return file->is_deleted || (file->state == FILE_EMPTY && file->authorship != BYTES_SCRATCH);
}

void home_review(struct home_file *file)
{
    if (is_needless(file))
        home_interrupt_flush(file);
    if (is_needless(file)) {
        const struct report report = home_order(file, ORDER_TO(query, .admits = ADMIT_NOBODY));

        if (home_is_marked(file))
            home_note_strays(file, &report);
        if (!report.is_open)
            home_drop(file);
    } else if (!flush_failure(file->flush) &&
               (file->is_owed ||
                (file->state == FILE_DIRTY && !file->is_deleted && home_flushes_unasked(file)))) {
        home_request_flush(file, HASTE_BACKGROUND);
    }
}

/* The hidden name that it is about to get has to keep the version that is in place now. */
static bool is_being_deleted(const struct home_file *file)
{
    return file->is_kept_in_place && file->doomed_at > 0 && seconds_now() - file->doomed_at < DOOM_SECONDS;
}

/* Does what comes before a flush in place. Returns 1 if that is to follow, and else the flush's result. */
static int approach(struct home_file *file)
{
    for (;;) {
        if (file->is_owed && file->spare && !file->spare->is_written) {
            spare_write(file);
            continue;
        }
        if (file->state == FILE_GONE || (home_is_forsaken(file) && !file->is_owed))
            return 0;
        if (!home_is_marked(file)) /* The last flush has done it all, here or beside the file. */
            return flush_result(file->flush);
        if (flush_is_held(file->flush) && !flush_has_waiters(file->flush))
            return -ERR_CANCELLED;
        /* The flush was asked for on behalf of a version that is gone by now. */
        if (file->is_rewritten && file->state != FILE_DIRTY && !file->is_wanted_open &&
            !flush_has_waiters(file->flush))
            return 0;
        if (rounds_pace(file) && !flush_is_pressing(file->flush))
            return -ERR_CANCELLED;
        if (is_being_deleted(file)) {
            home_unlock(file);
            task_sleep(0.01);
            mutex_lock(&file->mutex);
        } else if (!spare_clear_way(file)) {
            return 1;
        }
    }
}

static int flush_once(struct home_file *file)
{
    struct homes *homes = file->server->homes;
    struct held_error held;
    const int result = approach(file);

    if (result <= 0)
        return result;
    home_tell_workflow(file, NOTICE_FLUSHING);
    error_hold(&held, home_conduct_flush(file));
    home_tell_workflow(file, home_is_marked(file) ? NOTICE_DIRTY : NOTICE_FLUSHED);
    if (held.error == -ENOSPC || held.error == -EDQUOT)
        rounds_note_full_disk(file->rounds);
    if (held.error && held.error != -ERR_CANCELLED)
        rounds_settle(file, false);
    if (home_is_forsaken(file) && held.error != -ERR_DIVERTED && !file->is_owed)
        return 0;
    if (held.error == -ERR_DIVERTED) {
        must_set_text(&homes->diversion, held.text);
        homes->has_told_diversion = false;
    }
    return held.error ? error_restore(&held) : 0;
}

static void run_flush(void *arg)
{
    struct home_file *file = arg;

    mutex_lock(&file->mutex);
    file->rounds->flushes++;
    const int error = flush_once(file);
    file->rounds->flushes--;
    shares_count_progress(file->server, file->key.system);
    flush_ended(file->flush, error, error != -ERR_DIVERTED && home_flushes_unasked(file));
    task_wake_all(&file->changed);
    if (!flush_is_held(file->flush) && !flush_is_running(file->flush))
        home_review(file);
    home_leave(file);
}

static void begin_flush(void *file)
{
    home_use(file);
    task_start(run_flush, file);
}

static void run_hurry(void *arg)
{
    struct home_file *file = arg;

    mutex_lock(&file->mutex);
    if (flush_is_running(file->flush) && home_is_marked(file))
        home_order_flush(file, false);
    home_leave(file);
}

static void hurry_flush(void *file)
{
    home_use(file);
    task_start(run_hurry, file);
}

static double quiet_for(void *server)
{
    const struct activity *activity = &((struct server *)server)->activity;

    return seconds_now() - fmax(activity->written_at, activity->asked_at);
}

static double since_spill(void *server)
{
    return seconds_now() - ((struct server *)server)->activity.spilled_at;
}

/* The drain finds out whether applications are still writing. */
static void on_alarm(void *server)
{
    drain(server);
    flush_queue_tick(((struct server *)server)->homes->queue);
}

static void set_alarm(void *server, double seconds)
{
    loop_after(seconds, on_alarm, server);
}

struct flush_queue *home_queue_create(struct server *server)
{
    return flush_queue_create(
        &(struct flush_queue_host){server, quiet_for, since_spill, set_alarm, begin_flush, hurry_flush});
}
