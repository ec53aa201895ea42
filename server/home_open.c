/* Opens and closes, at the file's home. */
#include "server/home.h"

#include "common/stamp.h"

#include <sys/stat.h>

/* What is being staged counts as dirty until its close, so no writer may mix with it. */
static struct home_file *enter_for_open(struct server *server, const struct home_open_message *message)
{
    for (;;) {
        struct home_file *file = home_enter_by_key(server, &message->key);
        if (!file)
            return home_make(server, &message->key);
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
        home_set_marked(file, true);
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

    home_set_path(file, (const char *)(servers + message->server_count));
    int error = check_terms(file, message);
    if (!error) {
        add_members(file, servers, message->server_count, (uint16_t)request->peer);
        error = admit(file, message, (uint16_t)request->peer);
    }
    if (error) {
        struct held_error held;
        error_hold(&held, error);
        home_review(file);
        home_leave(file);
        return error_restore(&held);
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
    uint64_t stamp = home_fresh_stamp(file);

    home_order(file, (struct order){.kind = ORDER_FENCE, .stamp = stamp});
    home_order(file, (struct order){.kind = ORDER_CLEAN, .stamp = stamp});
    file->flush.through = stamp;
    file->stagers--;
    file->has_data = home_release_clean(file) > 0 || file->stagers > 0;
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
