#include "server/home/opens.h"

#include "common/clock.h"
#include "server/home/copies.h"
#include "server/home/demotions.h"
#include "server/home/file.h"
#include "server/home/flushing.h"
#include "server/home/life.h"
#include "server/home/members.h"
#include "server/home/rounds.h"
#include "server/home/versions.h"
#include "server/home/waiting.h"

#include <sys/stat.h>

/* What is being staged counts as dirty until its close, so no writer may mix with it. Nor may a writer or a
 * stager come while it is unknown whether the file has its mark. */
static bool must_wait(const struct home_file *file, unsigned flags)
{
    return (file->state == FILE_STAGING && flags & OPEN_WRITE) ||
           (file->state == FILE_UNMARKING && flags & (OPEN_WRITE | OPEN_STAGE));
}

static struct home_file *enter_for_open(struct server *server, const struct open_message *open)
{
    for (;;) {
        struct home_file *file = home_enter_by_key(server, &open->facts.key);

        /* All NFS mounts have one `system`, and only their devices differ. */
        if (!file)
            return home_make(rounds_of(server, open->facts.key.system), &open->facts.key,
                             open->facts.key.system ^ open->facts.device);
        if (open->terms.flags & OPEN_WRITE && !file->is_demoted)
            versions_retire(file);
        if (file->state != FILE_GONE && !must_wait(file, open->terms.flags))
            return file;
        if (file->state != FILE_GONE)
            home_await_change(file);
        home_leave(file);
    }
}

/* Forgets the cached copy of a file without a mark if something else has changed the disk's. */
static void check_disk(struct home_file *file, const struct disk_state *disk)
{
    const bool changed = disk->size != file->disk.size || disk->mtime_ns != file->disk.mtime_ns;

    file->disk = *disk;
    if (!changed)
        return;
    home_forget(file);
    if (file->authorship == BYTES_SCRATCH)
        file->authorship = BYTES_OURS;
    if (file->state == FILE_STAGING) /* The stagers may still bring bytes from before the change. */
        file->disk.mtime_ns = -1;
}

static int admit_reader(struct home_file *file, const struct open_message *open)
{
    int error = home_attach(file, false);

    /* An opener that saw the mark may have looked at the disk before the end of the flush. */
    if (!home_is_marked(file) && (!open->is_marked || file->state == FILE_EMPTY))
        check_disk(file, &open->facts.disk);
    return error;
}

/* Every member has the file in its catalog by now. So if recovery finds that one has dropped it, the mark is
 * either off or meant to stay. */
static int mark(struct home_file *file, uint16_t origin, const struct home_open_message *message)
{
    const bool saw_flush = message->open.is_marked && file->disk.mode != 0;
    const bool keeps =
        versions_keeps_in_place(file, saw_flush ? &file->disk : &message->open.facts.disk, &file->kept);
    const struct report report = reports_merge(
        home_order_each(file, &origin, 1, ORDER_TO(mark, message->token, file->kept, keeps)), 1);

    if (report.status)
        return report.status;
    file->primary = origin;
    file->is_unclosed = false; /* The primary has seen whether it still has that flaw. */
    file->is_untouched = true;
    check_disk(file, &report.answer.mark.disk);
    file->base = file->previous_size = file->disk.size;
    file->is_kept_in_place = file->is_rewritten = keeps;
    if (file->authorship != BYTES_SCRATCH)
        file->authorship = file->disk.size == 0 ? BYTES_OURS : BYTES_MIXED;
    home_tell_workflow(file, NOTICE_DIRTY);
    return 0;
}

static int admit_writer(struct home_file *file, const struct home_open_message *message, uint16_t origin)
{
    const struct open_terms *terms = &message->open.terms;

    /* What another open has written and expects on disk does not become scratch. */
    if (terms->flush != FLUSH_OFF || !home_is_marked(file))
        file->mode = terms->flush;
    file->wants_copy = terms->wants_copy || (file->wants_copy && home_is_marked(file));
    file->wanted_stripes = terms->stripes;
    file->is_coupled |= terms->coupled;
    file->was_read = false;
    file->epoch++;

    int error = home_attach(file, true);
    if (!home_is_marked(file)) {
        error = error ? error : mark(file, origin, message);
        if (error)
            home_order(file, ORDER_TO(end_writing, .disk.size = 0));
    }
    if (!error && file->authorship != BYTES_MIXED)
        file->authorship = file->mode == FLUSH_OFF ? BYTES_SCRATCH : BYTES_OURS;
    return error;
}

static int admit(struct home_file *file, const struct home_open_message *message, const uint16_t *servers,
                 uint16_t origin)
{
    const struct open_message *open = &message->open;
    const unsigned flags = open->terms.flags;

    if (flags & OPEN_WRITE && file->is_laminated && !(open->facts.disk.mode & (S_IWUSR | S_IWGRP | S_IWOTH)))
        return explain(-EACCES, "cannot write to %s: it is laminated", file->path);
    if (flags & OPEN_STAGE && home_is_marked(file))
        return explain(-EBUSY, "cannot stage %s: it is being written", file->path);
    home_add_members(file, servers, open->server_count, origin);
    int error = flags & OPEN_WRITE ? admit_writer(file, message, origin) : admit_reader(file, open);
    return error ? explain(error, "cannot cache %s: %s", file->path, error_text(error)) : 0;
}

static uint64_t add_open(struct home_file *file, const struct open_terms *terms)
{
    struct home_open *open = NEW(struct home_open);

    *open = (struct home_open){.id = server_new_number(file->server), .terms = *terms};
    DL_APPEND(file->opens, open);
    file->counts.opens++;
    file->was_read |= terms->flags == OPEN_READ;
    if (terms->flags == OPEN_READ)
        versions_note_reader(file);
    if (terms->flags & OPEN_WRITE) {
        file->counts.writers++;
        home_step(file, WRITER_OPENED);
        if (file->counts.writers == 1)
            versions_note_open(file);
    } else if (terms->flags == OPEN_STAGE) {
        file->counts.stagers++;
        home_step(file, STAGER_OPENED);
    }
    return open->id;
}

/* To the cache, the opener of a demoted file is a reader. Returns the open's `demotion`. */
static uint64_t note_if_demoted(struct home_file *file, struct open_message *open, const uint16_t *servers,
                                int origin)
{
    file->is_demoted = file->is_demoted || demotions_have(file->server, &file->key);
    if (!file->is_demoted)
        return 0;
    open->terms.flags = OPEN_READ;
    for (size_t i = 0; i < open->server_count; i++)
        demotions_add(file->server, &file->key, servers[i]);
    return demotions_add(file->server, &file->key, origin);
}

static int open_file(struct request *request, struct home_open_message *message)
{
    const uint16_t *servers = (const uint16_t *)request->tail;
    struct home_file *file = enter_for_open(request->server, &message->open);
    const uint64_t demotion = note_if_demoted(file, &message->open, servers, request->peer);

    must_set_text(&file->path, (const char *)(servers + message->open.server_count));
    file->traits = message->open.facts.traits;
    int error = admit(file, message, servers, (uint16_t)request->peer);
    if (error) {
        struct held_error held;
        error_hold(&held, error);
        home_review(file);
        home_leave(file);
        return error_restore(&held);
    }
    struct home_open_reply reply = {file->id, add_open(file, &message->open.terms), 0, file->stripes,
                                    demotion};
    /* It was opened through a descriptor, and had lost its name before. */
    if (message->open.facts.disk.links == 0 && !file->is_deleted && file->counts.opens == 1 &&
        home_is_marked(file))
        versions_note_deletion(file, false);
    if (file->state != FILE_WRITING && file->state != FILE_STRAYS && !demotion)
        reply.epoch = file->epoch;
    home_leave(file);
    return reply_with(request, &reply, sizeof reply);
}

int on_home_open(struct request *request, const struct home_open_message *message)
{
    const struct open_message *open = &message->open;
    struct home_open_message admitted = *message;

    if (!(open->terms.flags & OPEN_WRITE) || open->terms.flush == FLUSH_OFF)
        return open_file(request, &admitted);
    struct home_rounds *rounds =
        versions_begin_change(request->server, &open->facts, open->is_marked || open->facts.disk.size > 0);
    const int error = open_file(request, &admitted);
    versions_end_change(rounds, STIR_BEGIN);
    return error;
}

/* Ends a stager's open as a flush would end, but with nothing to write, since the disk has the bytes. */
static void finish_staging(struct home_file *file)
{
    const uint64_t stamp = home_fresh_stamp(file);

    home_order(file, ORDER_TO(publish, stamp));
    home_order(file, ORDER_TO(record, stamp, 0, ADMIT_ALL));
    file->progress.through = stamp;
    if (--file->counts.stagers == 0)
        home_step(file, STAGERS_CLOSED);
    home_end_writing(file);
}

/* The query also brings the writers' clocks here, which the next open passes on. */
static void finish_writing(struct home_file *file, const struct open_terms *terms,
                           const struct home_close_message *close)
{
    const bool died = close->died;
    const bool is_last = file->counts.writers == 1;
    const struct report report =
        home_order(file, ORDER_TO(query, is_last ? ADMIT_READERS : ADMIT_ALL, .closed = is_last && !died));

    const bool was_unclosed = file->is_unclosed || (file->was_unclosed && !report.is_touched);

    file->counts.writers--;
    file->has_lost_writer |= died;
    if (is_last)
        home_note_strays(file, &report);
    else
        home_judge_writers(file, &report);
    if (file->is_unclosed && !was_unclosed && !file->is_deleted && report.size > 0 && !close->gave_up)
        log_warning("%s was never closed. It is kept as it stands.", file->path);
    versions_note_close(file, report.time.changed_ns != 0);
    file->is_laminated |= terms->laminate && !died;
    file->closed_at = seconds_now();
    if (is_last && flush_failure(file->flush) && home_flushes_unasked(file))
        home_request_flush(file, HASTE_BACKGROUND);
}

void home_close_writers(struct home_file *file)
{
    for (struct home_open *open = file->opens; open; open = open->next) {
        if (open->terms.flags & OPEN_WRITE) {
            open->terms.flags = OPEN_READ;
            finish_writing(file, &(struct open_terms){0}, &(struct home_close_message){0});
        }
    }
    home_recount(file);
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
    const struct open_terms terms = open->terms;
    DL_DELETE(file->opens, open);
    free(open);
    file->counts.opens--;
    if (terms.flags == OPEN_STAGE)
        finish_staging(file);
    if (terms.flags & OPEN_WRITE)
        finish_writing(file, &terms, message);
    task_wake_all(&file->changed);
    home_review(file);
    const bool may_wait = terms.flags & OPEN_WRITE && message->may_wait;
    int error = may_wait && terms.flush == FLUSH_SYNC ? home_flush_and_wait(file)
                : terms.flags & OPEN_WRITE ? home_secure(file, may_wait && terms.wants_copy, request)
                                           : 0;
    home_unlock(file);
    if (!error && may_wait && terms.flush == FLUSH_ASYNC && isfinite(terms.max_lag))
        error = home_await_lag(file, terms.max_lag);
    home_unuse(file);
    return error;
}
