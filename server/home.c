/* The life of a file at its home: opens, closes and its end. */
#include "server/home.h"

#include "common/stamp.h"

#include <sys/stat.h>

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

void home_forget(struct home_file *file)
{
    if (!file->has_data && file->flush.through == 0)
        return;
    uint64_t clock = home_order(file, (struct order){.kind = ORDER_PROBE}).clock;
    file->epoch++;
    file->flush.through = stamp_through(clock);
    home_order(file,
               (struct order){.kind = ORDER_TRUNCATE, .flags = ORDER_FORGETS, .stamp = file->flush.through});
    file->has_data = file->marked || file->stagers > 0;
    file->size = 0;
}

static void set_marked(struct home_file *file, bool marked)
{
    if (marked && !file->marked)
        DL_APPEND2(file->server->flushes.marked, file, marked_prev, marked_next);
    if (!marked && file->marked)
        DL_DELETE2(file->server->flushes.marked, file, marked_prev, marked_next);
    file->marked = marked;
}

int home_unmark(struct home_file *file)
{
    struct report report = home_order_lead(file, (struct order){.kind = ORDER_UNMARK});

    if (report.status)
        return report.status;
    set_marked(file, false);
    file->disk = report.disk;
    if (report.flags & REPORT_CHANGED)
        home_forget(file);
    file->has_data = home_order(file, (struct order){.kind = ORDER_RELEASE}).bytes > 0;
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
    set_marked(file, false);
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

static struct home_file *make_file(struct server *server, const struct file_key *key)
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

/* What is being staged counts as dirty until its close, so no writer may mix with it. */
static struct home_file *enter_for_open(struct server *server, const struct home_open_message *message)
{
    for (;;) {
        struct home_file *file = home_enter_by_key(server, &message->key);
        if (!file)
            return make_file(server, &message->key);
        if (file->stagers == 0 || !(message->terms.flags & OPEN_WRITE))
            return file;
        turn_give(&file->turn);
        task_wait(&file->changed);
        home_unuse(file);
    }
}

static void add_members(struct home_file *file, const uint16_t *servers, size_t count, uint16_t origin)
{
    const size_t before = file->member_count;
    uint8_t known[MAX_SERVERS / 8];

    memset(known, 0, (size_t)file->server->count / 8 + (file->server->count < MAX_SERVERS));
    for (size_t i = 0; i < before; i++)
        known[file->members[i] / 8] |= 1 << file->members[i] % 8;
    /* Files begin their round of shards at different servers. */
    for (size_t i = 0; i <= count; i++) {
        uint16_t server = i < count ? servers[(i + file->key.inode) % count] : origin;
        if (!(known[server / 8] >> server % 8 & 1))
            APPEND(file->members, file->member_count, server);
        known[server / 8] |= 1 << server % 8;
    }
    if (before == 0)
        file->shard_count = file->member_count;
    if (before == 1 && file->member_count > 1)
        free(home_order_each(file, file->members, 1, (struct order){.kind = ORDER_SHARE}, NULL));
}

/* Returns the origin's report, with the first error of any member. */
static struct report attach(struct home_file *file, const struct home_open_message *message, uint16_t origin)
{
    const bool writing = message->terms.flags & OPEN_WRITE;
    struct order order = {.kind = ORDER_ATTACH,
                          .flags = (file->marked || writing ? ORDER_MARKED : 0) |
                                   (writing ? ORDER_WRITING : 0) |
                                   (writing && !file->marked ? ORDER_SETS_MARK : 0) |
                                   (file->member_count == 1 ? ORDER_SOLO : 0),
                          .stamp = file->flush.through,
                          .number = message->token,
                          .key = file->key,
                          .list_count = (uint32_t)file->member_count,
                          .shard_count = (uint32_t)file->shard_count,
                          .origin = origin,
                          .mode = (uint8_t)file->mode};
    struct report *reports = home_order_each(file, file->members, file->member_count, order,
                                             &(struct order_tail){file->members, file->members, file->path});
    size_t place = 0;

    while (file->members[place] != origin)
        place++;
    struct report report = reports[place];
    report.status = reports_merge(reports, file->member_count).status;
    return report;
}

static void check_disk(struct home_file *file, const struct disk_state *disk)
{
    bool changed = disk->size != file->disk.size || disk->mtime_ns != file->disk.mtime_ns;

    file->disk = *disk;
    if (!changed)
        return;
    home_forget(file);
    file->scratch = false;
    if (file->stagers > 0) /* They may still bring bytes from before the change. */
        file->disk.mtime_ns = -1;
}

static void choose_mode(struct home_file *file, const struct open_terms *terms)
{
    /* What another open has written and expects on disk does not become scratch. */
    if (terms->flush != FLUSH_OFF || !file->marked)
        file->mode = terms->flush;
    file->wanted_stripes = terms->stripes;
    file->coupled |= terms->coupled;
    file->size_is_final = file->flush.covers_all = file->lingering = file->was_read = false;
    file->epoch++;
}

static int admit(struct home_file *file, const struct home_open_message *message, uint16_t origin)
{
    const bool writing = message->terms.flags & OPEN_WRITE;
    const bool was_marked = file->marked;

    if (writing)
        choose_mode(file, &message->terms);
    struct report report = attach(file, message, origin);
    if (!was_marked && report.disk.mode != 0)
        check_disk(file, &report.disk);
    if (writing && !was_marked && report.flags & REPORT_LEADS) {
        set_marked(file, true);
        file->has_data = true;
        file->lead = origin;
        file->all_ours = report.disk.size == 0 || file->scratch;
        coupling_notice(file, NOTICE_DIRTY);
    } else if (writing && !was_marked) {
        home_order(file, (struct order){.kind = ORDER_RELEASE});
    }
    if (writing)
        file->scratch = file->mode == FLUSH_OFF && file->all_ours;
    if (report.status)
        return explain(report.status, "cannot cache %s: %s", file->path, strerror(-report.status));
    return 0;
}

static int check_terms(const struct home_file *file, const struct home_open_message *message)
{
    if (message->terms.flags & OPEN_WRITE && file->laminated &&
        !(message->mode & (S_IWUSR | S_IWGRP | S_IWOTH)))
        return explain(-EACCES, "cannot write to %s: it is laminated", file->path);
    if (message->terms.flags & OPEN_STAGE && file->marked)
        return explain(-EBUSY, "cannot stage %s: it is being written", file->path);
    return 0;
}

int on_home_open(struct request *request, const struct home_open_message *message)
{
    const uint16_t *servers = (const uint16_t *)request->tail;
    const unsigned flags = message->terms.flags;
    struct home_file *file = enter_for_open(request->server, message);

    free(file->path);
    file->path = must_have(strdup((const char *)(servers + message->server_count)));
    int error = check_terms(file, message);
    if (!error) {
        add_members(file, servers, message->server_count, (uint16_t)request->peer);
        error = admit(file, message, (uint16_t)request->peer);
    }
    if (error) {
        char *why = must_have(strdup(explanation(error)));
        home_review(file);
        home_leave(file);
        explain(error, "%s", why);
        free(why);
        return error;
    }
    struct home_open *open = NEW(struct home_open);
    *open = (struct home_open){.id = ++request->server->last_number, .terms = message->terms};
    DL_APPEND(file->opens, open);
    file->writers += (flags & OPEN_WRITE) != 0;
    file->stagers += flags == OPEN_STAGE;
    file->has_data |= flags == OPEN_STAGE;
    file->was_read |= flags == OPEN_READ;
    bool is_steady = file->writers == 0 && !file->lingering;
    struct home_open_reply reply = {file->id, open->id, is_steady ? file->epoch : 0, file->stripes};
    home_leave(file);
    return reply_with(request, &reply, sizeof reply);
}

/* A flush that has nothing to write. */
static void finish_staging(struct home_file *file)
{
    uint64_t stamp = stamp_through(home_order(file, (struct order){.kind = ORDER_PROBE}).clock);

    home_order(file, (struct order){.kind = ORDER_FENCE, .stamp = stamp});
    home_order(file, (struct order){.kind = ORDER_CLEAN, .stamp = stamp});
    file->flush.through = stamp;
    file->stagers--;
    file->has_data = home_order(file, (struct order){.kind = ORDER_RELEASE}).bytes > 0 || file->stagers > 0;
}

/* The probe also brings the writers' clocks here, which the next open passes on. */
static void finish_writing(struct home_file *file, const struct open_terms *terms, bool died)
{
    bool last = --file->writers == 0;
    struct order probe = {.kind = ORDER_PROBE,
                          .flags = last ? ORDER_NO_WRITERS | (died ? 0 : ORDER_CLOSED) : 0};
    struct report report = home_order(file, probe);

    file->size = report.size;
    file->lingering = last && report.flags & REPORT_WRITING;
    file->size_is_final = last && !file->lingering;
    file->laminated |= terms->laminate && !died;
    file->closed_at = seconds_now();
    if (file->flush.error && last && flush_is_automatic(file))
        flush_request(file, IN_BACKGROUND);
    if (died && !file->unlinked && report.size > 0)
        log_warning("%s was never closed. It is kept as it stands.", file->path);
}

int on_home_close(struct request *request, const struct home_close_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);
    struct home_open *open = NULL;

    if (!file)
        return -EBADF;
    DL_SEARCH_SCALAR(file->opens, open, id, message->open);
    if (!open) {
        home_leave(file);
        return -EBADF;
    }
    struct open_terms terms = open->terms;
    DL_DELETE(file->opens, open);
    free(open);
    if (terms.flags == OPEN_STAGE)
        finish_staging(file);
    if (terms.flags & OPEN_WRITE)
        finish_writing(file, &terms, message->died);
    task_wake_all(&file->changed);
    home_review(file);
    int error =
        terms.flags & OPEN_WRITE && terms.flush == FLUSH_SYNC && !message->died ? flush_and_wait(file) : 0;
    home_leave(file);
    return error;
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
        free(file->path);
        file->path = must_have(strdup(request->tail));
        home_order(file, (struct order){.kind = ORDER_RENAME});
        break;
    }
    home_leave(file);
    return error;
}
