/* Flushing everything, and stopping. Server 0 conducts a stop, in sweeps over all servers. */
#include "server/home.h"
#include "server/member.h"

#include <signal.h>
#include <stdio.h>

#define FAILURES_NAMED 8

enum stage {
    SWEEP_WAIT,    /* For the flushes that are due. */
    SWEEP_FLUSH,   /* All but scratch. */
    SWEEP_TO_STOP, /* The same, but a mishap does not hold the stop up. */
    SWEEP_FREEZE,  /* Take no more writes, and close all files. */
    SWEEP_LAST,    /* Flush, and remove scratch. */
    SWEEP_DISCARD,
    SWEEP_MISHAPS,
};

/* Collects what went wrong. */
struct complaints {
    char text[EXPLANATION_MAX - 64];
    unsigned count;
    int error;
};

static void complain(struct complaints *complaints, int error)
{
    size_t length = strlen(complaints->text);

    if (!error)
        return;
    complaints->error = complaints->error ? complaints->error : error;
    if (complaints->count++ < FAILURES_NAMED)
        snprintf(complaints->text + length, sizeof complaints->text - length, "%s%s",
                 length ? "\nunivistor: " : "", explanation(error));
}

static int verdict(const struct complaints *complaints)
{
    if (complaints->count > FAILURES_NAMED)
        return explain(complaints->error, "%s\nunivistor: and more: see `univistor status`.",
                       complaints->text);
    return complaints->error ? explain(complaints->error, "%s", complaints->text) : 0;
}

struct swept {
    struct home_file *file;
    uint64_t ticket;
};

/* Closed files first, and of those the oldest. */
static int by_priority(const void *left, const void *right)
{
    const struct home_file *a = ((const struct swept *)left)->file;
    const struct home_file *b = ((const struct swept *)right)->file;

    if ((a->writers > 0) != (b->writers > 0))
        return a->writers > 0 ? 1 : -1;
    return (a->closed_at > b->closed_at) - (a->closed_at < b->closed_at);
}

static bool is_due(const struct home_file *file, enum stage stage)
{
    if (file->unlinked || file->mode == FLUSH_OFF)
        return false;
    return stage != SWEEP_WAIT || flush_is_automatic(file) || file->flush.running || file->flush.wanted;
}

static int flush_files(struct server *server, enum stage stage)
{
    struct complaints complaints = {0};
    struct swept *files = NULL;
    size_t count = 0;

    for (struct home_file *file = server->flushes.marked; file; file = file->marked_next) {
        if (is_due(file, stage)) {
            home_use(file);
            APPEND(files, count, (struct swept){.file = file});
        } else if (!file->unlinked && file->flush.error && stage == SWEEP_WAIT) {
            complain(&complaints, explain(file->flush.error, "%s", file->flush.why));
        }
    }
    if (count > 0)
        qsort(files, count, sizeof *files, by_priority);
    for (size_t i = 0; i < count; i++) {
        files[i].ticket = flush_request(files[i].file, IN_ORDER);
        files[i].file->flush.waiters++;
    }
    for (size_t i = 0; i < count; i++) {
        int error = flush_await(files[i].file, files[i].ticket);
        complain(&complaints, error == -ESTALE ? 0 : error);
        files[i].file->flush.waiters--;
        home_unuse(files[i].file);
    }
    free(files);
    if (stage <= SWEEP_FLUSH && server->flushes.mishap && !server->flushes.mishap_was_told) {
        server->flushes.mishap_was_told = true;
        complain(&complaints, explain(-ESTALE, "%s", server->flushes.mishap));
    }
    return verdict(&complaints);
}

int refuse_when_stopping(void)
{
    return explain(-EIO, "the cache's servers are stopping");
}

static void freeze(struct server *server)
{
    server->lifetime.frozen = true;
    atomic_store(&server->control->closed, true);
    while (server->handles)
        handles_abandon(server->handles->session);
    while (server->openings || server->closings > 0)
        task_wait(&server->passage_ended);
}

/* With `all`, every dirty file. Else only scratch. */
static void discard_files(struct server *server, bool all)
{
    uint64_t *ids = NULL;
    size_t count = 0;

    for (struct home_file *file = server->homes; file; file = file->hh.next) {
        if (file->scratch || (file->marked && (all || file->unlinked || file->mode == FLUSH_OFF)))
            APPEND(ids, count, file->id);
    }
    for (size_t i = 0; i < count; i++) {
        struct home_file *file = home_enter(server, ids[i]);
        if (!file)
            continue;
        file->mode = FLUSH_OFF;
        flush_interrupt(file);
        struct order discard = {.kind = ORDER_DISCARD, .flags = file->scratch ? ORDER_REMOVES : 0};
        if (!file->gone && home_order_lead(file, discard).status)
            log_warning(
                "%s was partly overwritten when the rest was discarded, so it keeps its mark. Delete it.",
                file->path);
        if (!file->gone)
            home_drop(file);
        home_leave(file);
    }
    free(ids);
}

/* The logs are about to go, so no file may still need them. */
static int flush_last(struct server *server)
{
    int error = flush_files(server, SWEEP_LAST);

    for (const struct home_file *file = server->flushes.marked; !error && file; file = file->marked_next) {
        if (!file->unlinked)
            error = explain(-EBUSY, "%s was still in use when the servers stopped.", file->path);
    }
    return error;
}

int on_sweep(struct request *request, const struct sweep_message *message)
{
    struct server *server = request->server;

    switch ((enum stage)message->stage) {
    case SWEEP_FREEZE:
        freeze(server);
        return 0;
    case SWEEP_DISCARD:
        discard_files(server, true);
        return 0;
    case SWEEP_MISHAPS:
        return server->flushes.mishap ? explain(-ESTALE, "%s", server->flushes.mishap) : 0;
    case SWEEP_LAST:
        discard_files(server, false);
        return flush_last(server);
    default:
        return flush_files(server, message->stage);
    }
}

static int sweep(struct server *server, enum stage stage)
{
    struct packet **replies = peer_call_all(server, TO_PEER(sweep, stage));
    struct complaints complaints = {0};

    for (int rank = 0; rank < server->count; rank++) {
        int status = replies[rank]->header.status;
        complain(&complaints, status ? explain(status, "%s", replies[rank]->body) : 0);
    }
    replies_free(server, replies);
    return verdict(&complaints);
}

int on_flush_all(struct request *request, const struct flush_all_message *message)
{
    return sweep(request->server, message->start ? SWEEP_FLUSH : SWEEP_WAIT);
}

int on_dismiss(struct request *request, const struct dismiss_message *message)
{
    request->server->lifetime.over = true;
    request->server->lifetime.keep_logs = message->keep_logs;
    request->server->lifetime.failed = message->failed;
    return 0;
}

static void dismiss(void *arg)
{
    struct server *server = arg;

    server_end_run(server);
    for (int rank = 0; rank < server->count; rank++)
        peer_post(server, rank, TO_PEER(dismiss, server->lifetime.keep_logs, server->lifetime.failed));
}

static int stop(struct server *server, const struct stop_message *how)
{
    struct lifetime *lifetime = &server->lifetime;
    int error = how->discard ? 0 : sweep(server, SWEEP_TO_STOP);

    if (error && !how->leave)
        return error;
    if (how->only_if_idle && lifetime->servers_in_use > 0)
        return 0;
    sweep(server, SWEEP_FREEZE);
    error = sweep(server, how->discard ? SWEEP_DISCARD : SWEEP_LAST);
    lifetime->keep_logs = error != 0;
    lifetime->discarded = how->discard;
    if (!error)
        error = sweep(server, SWEEP_MISHAPS);
    lifetime->failed = error != 0;
    /* A task of its own, so that this request's reply is on its way first. */
    task_start(dismiss, server);
    return error;
}

int on_stop(struct request *request, const struct stop_message *message)
{
    struct server *server = request->server;

    if (server->rank != 0)
        return request_forward(request, 0);
    turn_take(&server->lifetime.stopping);
    int error = server->lifetime.frozen ? (server->lifetime.failed ? -EIO : 0) : stop(server, message);
    turn_give(&server->lifetime.stopping);
    if (error && request->packet->header.tag == 0) {
        log_warning("%s", explanation(error));
        if (server->lifetime.keep_logs)
            log_warning("the servers stop now. `univistor recover` flushes what they held.");
    }
    return error;
}

int on_presence(struct request *request, const struct presence_message *message)
{
    struct lifetime *lifetime = &request->server->lifetime;

    lifetime->servers_in_use += message->present ? 1 : -1;
    if (lifetime->servers_in_use == 0 && !lifetime->stay)
        peer_post(request->server, 0, TO_PEER(stop, .leave = true, .only_if_idle = true));
    return 0;
}

static void on_signal(uv_signal_t *watcher, int number)
{
    (void)number;
    peer_post(watcher->data, 0, TO_PEER(stop, .leave = true));
}

void lifetime_start(struct server *server)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};

    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        server->lifetime.signals[i].data = server;
        must(uv_signal_init(server->loop, &server->lifetime.signals[i]));
        must(uv_signal_start(&server->lifetime.signals[i], on_signal, numbers[i]));
    }
}
