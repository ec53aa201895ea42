/* When each file is flushed: in the order of their closes, a few at a time, after bursts of writes, and again
 * after a failure. */
#include "server/home.h"

#include <math.h>

#define AT_A_TIME 16
#define QUIET_SECONDS 0.01   /* Without a write or a request, for a burst to count as over. */
#define PATIENCE_SECONDS 2.0 /* A flush waits no longer for that. */
#define TIMED_SECONDS 0.25
#define MOST_BACKOFF 60.0

static void dispatch(struct server *server);

bool flush_is_automatic(const struct home_file *file)
{
    return file->mode == FLUSH_ASYNC || file->mode == FLUSH_SYNC;
}

static void enqueue(struct home_file *file)
{
    struct home_flush *flush = &file->flush;

    if (!flush->wanted || flush->queued || flush->running || flush->held_back > 0)
        return;
    flush->queued = true;
    flush->queued_at = seconds_now();
    DL_APPEND2(file->server->flushes.queue, file, flush.prev, flush.next);
}

static void dequeue(struct home_file *file)
{
    if (file->flush.queued) /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list. */
        DL_DELETE2(file->server->flushes.queue, file, flush.prev, flush.next);
    file->flush.queued = false;
}

static void untime(struct home_file *file)
{
    if (file->flush.due_at > 0)
        DL_DELETE2(file->server->flushes.timed, file, flush.timed_prev, flush.timed_next);
    file->flush.due_at = 0;
}

static bool is_lack_of_space(int error)
{
    return error == -ENOSPC || error == -EDQUOT;
}

static void note_result(struct home_file *file, int error)
{
    struct home_flush *flush = &file->flush;
    const char *why = error ? explanation(error) : NULL;

    if (error && error != flush->error && flush->waiters == 0)
        log_warning("%s", why);
    file->server->flushes.short_of_space += is_lack_of_space(error) - is_lack_of_space(flush->error);
    free(flush->why);
    flush->why = why ? must_have(strdup(why)) : NULL;
    flush->error = error;
    flush->backoff = error ? fmin(fmax(2 * flush->backoff, 1), MOST_BACKOFF) : 0;
    if (error && error != -ESTALE && flush_is_automatic(file))
        flush_later(file, flush->backoff);
}

static void run(void *arg)
{
    struct home_file *file = arg;
    struct server *server = file->server;
    struct home_flush *flush = &file->flush;

    turn_take(&file->turn);
    coupling_notice(file, NOTICE_FLUSHING);
    int error = flush->held_back > 0 && flush->waiters == 0 ? -ECANCELED : home_flush(file);
    if (error == -ECANCELED)
        flush->wanted = true;
    else
        note_result(file, error);
    coupling_notice(file, file->marked ? NOTICE_DIRTY : NOTICE_FLUSHED);
    flush->running = flush->covers_all = false;
    flush->ended = error == -ECANCELED ? flush->ended : flush->begun;
    flush->urgent &= flush->wanted;
    server->flushes.running--;
    task_wake_all(&file->changed);
    if (flush->held_back == 0)
        home_review(file);
    enqueue(file);
    home_leave(file);
    dispatch(server);
}

static void begin(struct home_file *file)
{
    dequeue(file);
    untime(file);
    file->flush.wanted = false;
    file->flush.running = true;
    file->flush.begun++;
    file->server->flushes.running++;
    home_use(file);
    task_start(run, file);
}

static bool must_yield(const struct home_file *file)
{
    const struct space *space = &file->server->space;
    double now = seconds_now();

    return !file->flush.urgent && now - fmax(space->written_at, file->server->asked_at) < QUIET_SECONDS &&
           now - file->flush.queued_at < PATIENCE_SECONDS && now - space->spilled_at > PATIENCE_SECONDS;
}

static void dispatch_soon(void *arg)
{
    struct server *server = arg;

    task_sleep(QUIET_SECONDS);
    settle(server);
    server->flushes.queue_is_watched = false;
    dispatch(server);
}

static void dispatch_later(struct server *server)
{
    if (!server->flushes.queue_is_watched)
        task_start(dispatch_soon, server);
    server->flushes.queue_is_watched = true;
}

static void dispatch(struct server *server)
{
    struct flushes *flushes = &server->flushes;

    while (flushes->queue && flushes->running < AT_A_TIME && !must_yield(flushes->queue))
        begin(flushes->queue);
    if (flushes->queue && flushes->running < AT_A_TIME)
        dispatch_later(server);
}

static void hurry(void *arg)
{
    struct home_file *file = arg;

    turn_take(&file->turn);
    if (file->flush.running)
        home_order(
            file, (struct order){.kind = ORDER_STEER, .flags = ORDER_URGENT, .number = file->flush.attempts});
    home_leave(file);
}

uint64_t flush_request(struct home_file *file, enum haste haste)
{
    struct home_flush *flush = &file->flush;

    if (!file->marked)
        return flush->ended;
    if (haste != IN_BACKGROUND && flush->running && !flush->urgent) {
        home_use(file);
        task_start(hurry, file);
    }
    flush->urgent |= haste != IN_BACKGROUND;
    if (flush->running && flush->covers_all)
        return flush->begun;

    uint64_t ticket = flush->begun + 1;
    flush->wanted = true;
    enqueue(file);
    if (haste == AT_ONCE && flush->queued)
        begin(file);
    dispatch(file->server);
    return ticket;
}

int flush_await(struct home_file *file, uint64_t ticket)
{
    struct home_flush *flush = &file->flush;

    flush->waiters++;
    while (flush->ended < ticket && !file->gone)
        task_wait(&file->changed);
    flush->waiters--;
    return flush->error && !file->unlinked ? explain(flush->error, "%s", flush->why) : 0;
}

int flush_and_wait(struct home_file *file)
{
    if (!file->marked)
        return 0;
    uint64_t ticket = flush_request(file, AT_ONCE);
    turn_give(&file->turn);
    int error = flush_await(file, ticket);
    turn_take(&file->turn);
    return error && file->flush.error ? explain(file->flush.error, "%s", file->flush.why) : 0;
}

static void watch_timed(void *arg)
{
    struct server *server = arg;
    struct home_file *file;
    struct home_file *next;

    while (server->flushes.timed) {
        task_sleep(TIMED_SECONDS);
        double now = seconds_now();
        DL_FOREACH_SAFE2(server->flushes.timed, file, next, flush.timed_next)
        {
            if (file->flush.due_at <= now) {
                untime(file);
                flush_request(file, IN_BACKGROUND);
            }
        }
    }
    server->flushes.timed_are_watched = false;
}

void flush_later(struct home_file *file, double seconds)
{
    struct flushes *flushes = &file->server->flushes;

    if (file->flush.due_at > 0 || !file->marked)
        return;
    file->flush.due_at = seconds_now() + seconds;
    DL_APPEND2(flushes->timed, file, flush.timed_prev, flush.timed_next);
    if (!flushes->timed_are_watched)
        task_start(watch_timed, file->server);
    flushes->timed_are_watched = true;
}

void flush_interrupt(struct home_file *file)
{
    struct home_flush *flush = &file->flush;

    if (!flush->running)
        return;
    flush->held_back++;
    if (flush->waiters == 0 || file->unlinked) {
        flush->covers_all = false;
        home_order(file, (struct order){.kind = ORDER_STEER, .number = flush->attempts});
    }
    while (flush->running) {
        turn_give(&file->turn);
        task_wait(&file->changed);
        turn_take(&file->turn);
    }
    flush->held_back--;
    enqueue(file);
    if (flush->queued)
        dispatch_later(file->server);
}

void flush_withdraw(struct home_file *file)
{
    file->flush.wanted = false;
    dequeue(file);
    untime(file);
    if (file->marked)
        note_result(file, 0);
}
