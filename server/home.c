/* The life of a file at its home: its turn, its orders, its mark and its end. */
#include "server/home.h"

#include "common/stamp.h"

void home_use(struct home_file *file)
{
    file->users++;
}

void home_unuse(struct home_file *file)
{
    if (--file->users > 0 || !file->gone)
        return;
    free(file->flush.why);
    free(file->members);
    free(file->path);
    free(file);
}

static struct home_file *enter(struct home_file *file)
{
    if (!file)
        return NULL;
    home_use(file);
    turn_take(&file->turn);
    if (!file->gone)
        return file;
    home_leave(file);
    return NULL;
}

void home_leave(struct home_file *file)
{
    turn_give(&file->turn);
    home_unuse(file);
}

struct home_file *home_enter(struct server *server, uint64_t id)
{
    struct home_file *file;

    HASH_FIND(hh, server->homes, &id, sizeof id, file);
    return enter(file);
}

struct home_file *home_enter_by_key(struct server *server, const struct file_key *key)
{
    for (struct home_file *file;;) {
        HASH_FIND(by_key, server->homes_by_key, key, sizeof *key, file);
        if (!file || enter(file))
            return file;
    }
}

struct report *home_order_each(struct home_file *file, const uint16_t *to, size_t count, struct order order,
                               const struct order_tail *tail)
{
    order.file = file->id;
    order.epoch = file->epoch;
    return order_give(file->server, to, count, &order, tail);
}

struct report home_order(struct home_file *file, struct order order)
{
    struct order_tail tail = {.path = order.kind == ORDER_RENAME ? file->path : NULL};
    size_t count = file->member_count;

    return reports_merge(home_order_each(file, file->members, count, order, &tail), count);
}

struct report home_order_lead(struct home_file *file, struct order order)
{
    return reports_merge(home_order_each(file, &file->lead, 1, order, NULL), 1);
}

uint64_t home_fresh_stamp(struct home_file *file)
{
    return stamp_through(home_order(file, (struct order){.kind = ORDER_PROBE}).clock);
}

void home_set_path(struct home_file *file, const char *path)
{
    free(file->path);
    file->path = must_have(strdup(path));
}

int home_rename(struct home_file *file, const char *path)
{
    home_set_path(file, path);
    return home_order(file, (struct order){.kind = ORDER_RENAME}).status;
}

void home_forget(struct home_file *file)
{
    if (!file->has_data && file->flush.through == 0)
        return;
    file->flush.through = home_fresh_stamp(file);
    file->epoch++;
    home_order(file,
               (struct order){.kind = ORDER_TRUNCATE, .flags = ORDER_FORGETS, .stamp = file->flush.through});
    file->has_data = file->marked || file->stagers > 0;
    file->size = 0;
}

void home_set_marked(struct home_file *file, bool marked)
{
    if (marked && !file->marked)
        DL_APPEND2(file->server->flushes.marked, file, marked_prev, marked_next);
    if (!marked && file->marked)
        DL_DELETE2(file->server->flushes.marked, file, marked_prev, marked_next);
    file->marked = marked;
}

uint64_t home_release_clean(struct home_file *file)
{
    struct order release = {.kind = ORDER_RELEASE,
                            .flags = ORDER_SHELVES,
                            .size = file->disk.size,
                            .number = (uint64_t)file->disk.mtime_ns};
    return home_order(file, release).bytes;
}

int home_unmark(struct home_file *file)
{
    struct report report = home_order_lead(file, (struct order){.kind = ORDER_UNMARK});

    if (report.status)
        return report.status;
    home_set_marked(file, false);
    file->disk = report.disk;
    if (report.flags & REPORT_CHANGED)
        home_forget(file);
    file->has_data = home_release_clean(file) > 0;
    return 0;
}

void home_drop(struct home_file *file)
{
    struct server *server = file->server;

    flush_withdraw(file);
    if (file->marked && file->unlinked) {
        server->flushes.discarded_at = seconds_now();
        home_order_lead(file, (struct order){.kind = ORDER_UNMARK}); /* It may have a sidecar. */
    }
    home_set_marked(file, false);
    home_order(file, (struct order){.kind = ORDER_DROP});
    HASH_DELETE(hh, server->homes, file);
    HASH_DELETE(by_key, server->homes_by_key, file);
    file->gone = true;
    task_wake_all(&file->changed);
}

static bool is_needless(const struct home_file *file)
{
    return !file->gone && !file->opens &&
           (file->unlinked || !(file->marked || file->has_data || file->scratch));
}

void home_review(struct home_file *file)
{
    if (is_needless(file))
        flush_interrupt(file);
    if (is_needless(file)) {
        struct order probe = {.kind = ORDER_PROBE, .flags = ORDER_NO_WRITERS | ORDER_NO_READERS};
        if (!(home_order(file, probe).flags & REPORT_OPEN))
            home_drop(file);
    } else if (file->marked && file->writers == 0 && !file->lingering && !file->unlinked &&
               !file->flush.error && flush_is_automatic(file)) {
        flush_request(file, IN_BACKGROUND);
    }
}

struct home_file *home_make(struct server *server, const struct file_key *key)
{
    struct home_file *file = NEW(struct home_file);

    *file = (struct home_file){.server = server,
                               .id = (uint64_t)server->rank << FILE_NUMBER_BITS | ++server->last_number,
                               .key = *key,
                               .epoch = 1};
    HASH_ADD(hh, server->homes, id, sizeof file->id, file);
    HASH_ADD(by_key, server->homes_by_key, key, sizeof file->key, file);
    return enter(file);
}

int on_home_notice(struct request *request, const struct home_notice_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);
    int error = 0;

    if (!file)
        return 0;
    switch ((enum home_note)message->notice) {
    case NOTE_IDLE:
        file->lingering = false;
        home_review(file);
        break;
    case NOTE_EVICTED:
        if (!file->marked && file->stagers == 0)
            file->has_data = home_order(file, (struct order){.kind = ORDER_PROBE}).bytes > 0;
        home_review(file);
        break;
    case NOTE_NEEDS_SPACE:
        if (file->marked && !file->flush.error)
            flush_request(file, IN_ORDER);
        break;
    case NOTE_NEEDS_DESCRIPTOR:
        error = file->writers == 0 ? flush_and_wait(file) : 0;
        break;
    case NOTE_MOVED:
        home_rename(file, request->tail);
        break;
    }
    home_leave(file);
    return error;
}
