#include "server/home/file.h"

#include "common/stamp.h"
#include "server/member/stale.h"

void home_use(struct home_file *file)
{
    file->users++;
}

void home_unuse(struct home_file *file)
{
    if (--file->users > 0 || file->state != FILE_GONE)
        return;
    flush_entry_free(file->flush);
    free(file->members);
    free(file->path);
    free(file);
}

static void check_invariant(struct home_file *file)
{
    file->counts.is_flushing = flush_is_running(file->flush);
    INVARIANT(file_state_allows(file->state, file->counts));
    INVARIANT((file->counts.opens > 0) == (file->opens != NULL));
}

void home_unlock(struct home_file *file)
{
    check_invariant(file);
    mutex_unlock(&file->mutex);
}

void home_leave(struct home_file *file)
{
    home_unlock(file);
    home_unuse(file);
}

void home_await_change(struct home_file *file)
{
    home_unlock(file);
    task_wait(&file->changed);
    mutex_lock(&file->mutex);
}

static struct home_file *enter(struct home_file *file)
{
    if (!file)
        return NULL;
    home_use(file);
    mutex_lock(&file->mutex);
    if (file->state != FILE_GONE)
        return file;
    home_leave(file);
    return NULL;
}

struct home_file *home_find(const struct server *server, uint64_t id)
{
    struct home_file *file;

    HASH_FIND(hh, server->homes->by_id, &id, sizeof id, file);
    return file;
}

struct home_file *home_enter(struct server *server, uint64_t id)
{
    return enter(home_find(server, id));
}

struct home_file *home_find_by_key(const struct server *server, const struct file_key *key)
{
    struct home_file *file;

    HASH_FIND(by_key, server->homes->by_key, key, sizeof *key, file);
    return file;
}

static void run_review(void *arg)
{
    struct home_file *file = arg;

    mutex_lock(&file->mutex);
    file->server->homes->review(file);
    home_leave(file);
}

void home_review_later(struct home_file *file)
{
    home_use(file);
    task_start(run_review, file);
}

struct home_file *home_enter_by_key(struct server *server, const struct file_key *key)
{
    for (;;) {
        struct home_file *file = home_find_by_key(server, key);

        if (!file || enter(file))
            return file;
    }
}

struct home_file *home_make(struct home_rounds *rounds, const struct file_key *key, uint64_t disk)
{
    struct server *server = rounds->server;
    struct homes *homes = server->homes;
    struct home_file *file = NEW(struct home_file);

    *file = (struct home_file){.server = server,
                               .id = server_new_id(server),
                               .key = *key,
                               .epoch = 1,
                               .size = SIZE_UNKNOWN,
                               .disk_limit = NO_DISK_LIMIT,
                               .rounds = rounds};
    LL_SEARCH_SCALAR(homes->file_systems, file->file_system, disk, disk);
    if (!file->file_system) {
        file->file_system = must_copy(&(struct home_disk){.disk = disk}, sizeof(struct home_disk));
        LL_PREPEND(homes->file_systems, file->file_system);
    }
    file->flush = flush_entry_create(homes->queue, disk, file);
    HASH_ADD(hh, homes->by_id, id, sizeof file->id, file);
    HASH_ADD(by_key, homes->by_key, key, sizeof file->key, file);
    return enter(file);
}

void home_step(struct home_file *file, enum file_event event)
{
    struct homes *homes = file->server->homes;
    const bool was_marked = home_is_marked(file);

    INVARIANT(file_state_after(file->state, event, &file->state));
    check_invariant(file);
    if (!was_marked && home_is_marked(file))
        DL_APPEND2(homes->marked, file, marked_prev, marked_next);
    if (was_marked && !home_is_marked(file))
        DL_DELETE2(homes->marked, file, marked_prev, marked_next);
    if (file->state == FILE_GONE) {
        HASH_DELETE(hh, homes->by_id, file);
        HASH_DELETE(by_key, homes->by_key, file);
    }
    file->size = SIZE_UNKNOWN;
    task_wake_all(&file->changed);
}

struct report *home_order_each(struct home_file *file, const uint16_t *to, size_t count, struct order order)
{
    return order_give(file->server, to, count, file->id, file->epoch, order);
}

struct report home_order(struct home_file *file, struct order order)
{
    const size_t count = file->member_count;

    return reports_merge(home_order_each(file, file->members, count, order), count);
}

struct report home_order_primary(struct home_file *file, struct order order)
{
    return reports_merge(home_order_each(file, &file->primary, 1, order), 1);
}

uint64_t home_fresh_stamp(struct home_file *file)
{
    return stamp_through(home_order(file, ORDER_TO(query, .admits = ADMIT_ALL)).clock);
}

uint64_t home_size(struct home_file *file)
{
    if (file->size != SIZE_UNKNOWN)
        return file->size;
    const struct report report = home_order(file, ORDER_TO(query, .admits = ADMIT_ALL));
    file->time = report.time;
    return report.size;
}

uint64_t home_true_size(struct home_file *file, uint64_t disk_size)
{
    const uint64_t size = home_size(file);

    return max_u64(size, min_u64(disk_size, file->disk_limit));
}

int home_rename(struct home_file *file, const char *path)
{
    const size_t length = strlen(path); /* `path` may be the file's own, which is freed next. */

    must_set_text(&file->path, path);
    return home_order(file, order_with_tail(ORDER_TO(rename), file->path, length)).status;
}

void home_forget(struct home_file *file)
{
    if (file->state == FILE_EMPTY && file->progress.through == 0)
        return;
    file->progress.through = home_fresh_stamp(file);
    file->epoch++;
    home_order(file, ORDER_TO(forget, file->progress.through));
    if (file->state == FILE_CLEAN)
        home_step(file, BYTES_GONE);
}

void home_end_writing(struct home_file *file)
{
    if (home_order(file, ORDER_TO(end_writing, file->disk)).bytes == 0 && file->state == FILE_CLEAN)
        home_step(file, BYTES_GONE);
}

enum admission home_admission(const struct home_file *file)
{
    return file->state == FILE_WRITING ? ADMIT_ALL : ADMIT_READERS;
}

void home_judge_writers(struct home_file *file, const struct report *report)
{
    file->has_lost_writer |= report->has_lost_writer;
    file->is_untouched &= !report->is_touched;
    if (report->is_touched || max_u64(report->size, file->base) == 0)
        file->is_unclosed = file->has_lost_writer;
    else
        file->is_unclosed = file->was_unclosed;
}

void home_note_strays(struct home_file *file, const struct report *report)
{
    home_step(file, report->is_written ? STRAYS_FOUND : WRITERS_CLOSED);
    file->time = report->time;
    home_judge_writers(file, report);
    if (file->state == FILE_DIRTY)
        file->size = report->size;
}

void home_tell_of_change(struct home_file *file, uint64_t old_size)
{
    stale_tell_of_bytes(file->server, &file->key, file->id, file->traits, file->primary, old_size);
}
