#include "server/home/homes.h"

#include "server/home/file.h"
#include "server/home/flushing.h"
#include "server/home/lag.h"
#include "server/home/life.h"
#include "server/home/rounds.h"
#include "server/rounds/cutter.h"
#include "server/runtime/complaints.h"

void homes_start(struct server *server)
{
    server->homes = NEW(struct homes);
    server->homes->queue = home_queue_create(server);
    server->homes->review = home_review;
}

static enum workflow_state shown_state(const struct home_file *file)
{
    if (file->state == FILE_WRITING)
        return STATE_WRITING;
    if (file->opens)
        return STATE_READING;
    if (flush_is_running(file->flush))
        return STATE_FLUSHING;
    if (!home_is_marked(file))
        return STATE_FLUSH_DONE;
    return file->was_read ? STATE_READ_DONE : STATE_WRITE_DONE;
}

void homes_each(const struct server *server, void (*visit)(void *arg, const struct home_facts *facts),
                void *arg)
{
    for (const struct home_file *file = server->homes->by_id; file; file = file->hh.next) {
        const bool is_marked = home_is_marked(file);

        if (!file->is_deleted)
            visit(arg,
                  &(struct home_facts){file->id, file->path,
                                       is_marked && file->authorship != BYTES_MIXED ? 0 : file->disk.size,
                                       shown_state(file), is_marked ? flush_failure(file->flush) : NULL});
    }
}

uint64_t homes_count_uncopied(const struct server *server)
{
    return server->homes->uncopied;
}

uint64_t homes_count_dirty(const struct server *server)
{
    uint64_t count = 0;

    for (const struct home_file *file = server->homes->marked; file; file = file->marked_next)
        count += !file->is_deleted;
    return count;
}

struct lag_totals homes_lag(const struct server *server)
{
    return lag_totals_of(server->homes);
}

void homes_note_departure(struct server *server)
{
    for (struct home_rounds *rounds = server->homes->rounds; rounds; rounds = rounds->next) {
        if (server->settings.keep_previous)
            cutter_stir(server, rounds->system, STIR_QUIET);
    }
}

struct awaited {
    struct home_file *file;
    uint64_t number;
};

/* Closed files first, and of those the oldest. */
static int by_priority(const void *left, const void *right)
{
    const struct home_file *a = ((const struct awaited *)left)->file;
    const struct home_file *b = ((const struct awaited *)right)->file;

    if ((a->state == FILE_WRITING) != (b->state == FILE_WRITING))
        return a->state == FILE_WRITING ? 1 : -1;
    return (a->closed_at > b->closed_at) - (a->closed_at < b->closed_at);
}

static bool is_in_scope(const struct home_file *file, enum flush_scope scope)
{
    if (file->is_deleted || file->mode == FLUSH_OFF)
        return false;
    return scope != SCOPE_DUE || home_flushes_unasked(file) || flush_is_coming(file->flush);
}

static int flush_files(struct homes *homes, enum flush_scope scope)
{
    struct complaints complaints = {0};
    struct awaited *files = NULL;
    size_t count = 0;

    for (struct home_file *file = homes->marked; file; file = file->marked_next) {
        if (is_in_scope(file, scope)) {
            home_use(file);
            APPEND(files, count, (struct awaited){.file = file});
        } else if (!file->is_deleted && scope == SCOPE_DUE) {
            complain(&complaints, flush_result(file->flush));
        }
    }
    if (count > 0)
        qsort(files, count, sizeof *files, by_priority);
    for (size_t i = 0; i < count; i++) {
        rounds_pace(files[i].file);
        files[i].number = home_request_flush(files[i].file, HASTE_IN_ORDER);
        flush_count_waiter(files[i].file->flush, 1);
    }
    for (size_t i = 0; i < count; i++) {
        int error = home_await_flush(files[i].file, files[i].number);

        complain(&complaints, error == -ERR_DIVERTED ? 0 : error);
        flush_count_waiter(files[i].file->flush, -1);
        home_unuse(files[i].file);
    }
    free(files);
    if (scope != SCOPE_ALL_QUIET && homes->diversion && !homes->has_told_diversion) {
        homes->has_told_diversion = true;
        complain(&complaints, explain(-ERR_DIVERTED, "%s", homes->diversion));
    }
    return complaints_result(&complaints);
}

int on_flush_homes(struct request *request, const struct flush_homes_message *message)
{
    return flush_files(request->server->homes, message->scope);
}

static void discard(struct home_file *file)
{
    const bool deletes = file->authorship == BYTES_SCRATCH;

    file->mode = FLUSH_OFF;
    rounds_settle(file, false);
    flush_count_hold(file->flush, 1);
    home_interrupt_flush(file);
    if (file->state != FILE_GONE && (deletes || home_is_marked(file))) {
        if (home_order_primary(file, ORDER_TO(discard, deletes)).status && !file->is_deleted)
            log_warning(
                "%s was partly overwritten when the rest was discarded, so it keeps its mark. Delete it.",
                file->path);
        file->is_discarded = home_is_marked(file);
        home_drop(file);
    }
    flush_count_hold(file->flush, -1);
}

static bool is_unwanted(const struct home_file *file, bool discards_all)
{
    return file->authorship == BYTES_SCRATCH ||
           (home_is_marked(file) && (discards_all || file->is_deleted || file->mode == FLUSH_OFF));
}

/* Every handle is closed by now, but a member's word of that may still be on its way. */
static void discard_unwanted(struct server *server, bool discards_all)
{
    uint64_t *ids = NULL;
    size_t count = 0;

    for (const struct home_file *file = server->homes->by_id; file; file = file->hh.next) {
        if (home_is_marked(file) || is_unwanted(file, discards_all))
            APPEND(ids, count, file->id);
    }
    for (size_t i = 0; i < count; i++) {
        struct home_file *file = home_enter(server, ids[i]);

        if (!file)
            continue;
        home_recount(file);
        if (is_unwanted(file, discards_all))
            discard(file);
        home_leave(file);
    }
    free(ids);
}

int on_empty_homes(struct request *request, const struct empty_homes_message *message)
{
    struct homes *homes = request->server->homes;

    discard_unwanted(request->server, message->discard);
    int error = flush_files(homes, SCOPE_ALL_QUIET);
    for (const struct home_file *file = homes->marked; !error && file; file = file->marked_next) {
        if (!file->is_deleted)
            error = explain(-EBUSY, "%s was still in use when the servers stopped.", file->path);
    }
    return error;
}

int on_diversions(struct request *request, const struct diversions_message *message)
{
    const char *diversion = request->server->homes->diversion;

    (void)message;
    return diversion ? explain(-ERR_DIVERTED, "%s", diversion) : 0;
}
