#include "server/home/flush_host.h"

#include "common/stamp.h"
#include "flush/block.h"
#include "server/home/file.h"
#include "server/home/lag.h"
#include "server/home/members.h"
#include "server/home/rounds.h"
#include "server/home/versions.h"
#include "server/runtime/roles.h"

static const char *path(void *file)
{
    return ((const struct home_file *)file)->path;
}

static bool is_urgent(void *file)
{
    return flush_is_urgent(((const struct home_file *)file)->flush);
}

/* A storage server goes by the bytes of a member whose copies it has. */
static uint64_t centre_of(const struct home_file *file, const struct report *reports, size_t member)
{
    for (size_t i = 0; role_of(file->server, file->members[member])->is_storage && i < file->member_count;
         i++) {
        if (role_of(file->server, file->members[i])->storage == file->members[member])
            return reports[i].answer.publish.centre;
    }
    return reports[member].answer.publish.centre;
}

static void add_holders(const struct home_file *file, const struct report *reports, bool are_storage,
                        struct flush_snapshot *snapshot)
{
    for (size_t i = 0; i < file->member_count; i++) {
        if (reports[i].holds_file && role_of(file->server, file->members[i])->is_storage == are_storage)
            APPEND(snapshot->holders, snapshot->holder_count,
                   (struct flush_holder){centre_of(file, reports, i), file->members[i]});
    }
}

static int publish(void *arg, struct flush_snapshot *snapshot)
{
    struct home_file *file = arg;

    home_enlist_storage(file);
    const size_t count = file->member_count;
    lag_note_snapshot(file);
    file->is_wanted_open = false;
    /* Writes go on until the members learn the stamp. One that merged across it would hide behind a newer
     * stamp from a flush that leaves newer writes out. */
    snapshot->stamp =
        stamp_through(home_order(file, ORDER_TO(query, ADMIT_ALL, .before_publish = true)).clock);
    struct report *reports = home_order_each(file, file->members, count, ORDER_TO(publish, snapshot->stamp));
    add_holders(file, reports, true, snapshot);
    snapshot->writer_count = snapshot->holder_count;
    add_holders(file, reports, false, snapshot);
    if (snapshot->writer_count == 0)
        snapshot->writer_count = snapshot->holder_count;
    const struct report all = reports_merge(reports, count);
    snapshot->size = all.size;
    snapshot->dirty = all.dirty;
    snapshot->time = all.time;
    snapshot->is_resized = file->resized_at > file->progress.through;
    snapshot->is_for_room =
        file->state == FILE_WRITING && file->room_waiters > 0 && !flush_has_waiters(file->flush);
    file->covered_epoch = file->state == FILE_DIRTY && !all.is_written ? file->epoch : 0;
    return all.status;
}

static struct report order_unlocked(struct home_file *file, const uint16_t *to, size_t count,
                                    struct order order)
{
    home_unlock(file);
    const struct report report = reports_merge(home_order_each(file, to, count, order), count);
    mutex_lock(&file->mutex);
    return report;
}

/* Large files are written in the order in which they come out of this step, so they take it one by one. */
static int prepare(void *arg, uint64_t size, uint32_t servers, struct preparation *preparation)
{
    struct home_file *file = arg;
    const struct order order = ORDER_TO(
        prepare, {size, file->disk_limit, servers, file->wanted_stripes, home_is_wanted_on_disk(file)});
    const bool is_large = size >= FLUSH_BLOCK_BYTES;

    home_unlock(file);
    if (is_large)
        mutex_lock(&file->file_system->preparing);
    const struct report report = reports_merge(home_order_each(file, &file->primary, 1, order), 1);
    if (is_large)
        mutex_unlock(&file->file_system->preparing);
    mutex_lock(&file->mutex);
    *preparation = report.answer.prepare.preparation;
    file->size_before_flush = preparation->old_size;
    if (preparation->plan.osts > 0)
        file->stripes = (struct stripe_hints){preparation->plan.unit, (int32_t)preparation->plan.osts, -1};
    return report.status;
}

static int write_body(void *arg, const struct share_terms *terms, const uint16_t *holders,
                      struct range *damage)
{
    struct home_file *file = arg;
    const struct report report = order_unlocked(
        file, terms->alone ? &file->primary : holders, terms->alone ? 1 : terms->writer_count,
        order_with_tail(ORDER_TO(write, *terms), holders, terms->holder_count * sizeof *holders));

    *damage = report.answer.write.damage;
    return report.status;
}

static int finish(void *arg, const struct share_terms *terms, const uint16_t *holders, struct file_time time,
                  struct range *damage)
{
    struct home_file *file = arg;
    const struct report report =
        order_unlocked(file, &file->primary, 1,
                       order_with_tail(ORDER_TO(finish, *terms, time, file->state == FILE_DIRTY), holders,
                                       terms->holder_count * sizeof *holders));

    *damage = report.answer.finish.damage;
    if (!report.status)
        home_tell_of_change(file, file->size_before_flush);
    return report.status;
}

static void abort_attempt(void *arg)
{
    struct home_file *file = arg;

    order_unlocked(file, &file->primary, 1, ORDER_TO(abort));
}

static int record(void *arg, const struct flush_snapshot *snapshot, bool *is_behind)
{
    struct home_file *file = arg;
    const struct report report = home_order(
        file, ORDER_TO(record, snapshot->stamp, max_u64(file->base, snapshot->size), home_admission(file)));

    if (!report.status) {
        file->base = max_u64(file->base, snapshot->size);
        file->disk_limit = NO_DISK_LIMIT;
        lag_note_arrival(file);
    }
    if (file->state != FILE_WRITING)
        home_note_strays(file, &report);
    *is_behind = file->state != FILE_DIRTY || report.dirty > 0;
    return report.status;
}

static bool is_unchanged(void *arg)
{
    const struct home_file *file = arg;

    return file->state == FILE_DIRTY && file->covered_epoch == file->epoch;
}

static void allow_eviction(void *file)
{
    home_order(file, ORDER_TO(allow_eviction, .at_once = false));
}

static int unmark(void *arg, bool is_in_place)
{
    struct home_file *file = arg;

    home_size(file);
    const struct unmark_terms terms = {file->time, file->is_unclosed, file->is_untouched};
    const bool is_new = file->time.changed_ns != 0 || file->base == 0;
    const bool has_arrived =
        is_new && !file->is_unclosed && !file->is_deleted && !file->is_demoted && is_in_place;

    home_step(file, UNMARK_BEGUN);
    const struct report report =
        order_unlocked(file, &file->primary, 1, ORDER_TO(unmark, terms, has_arrived));
    home_tell_of_change(file, 0); /* Of its `ctime`, which `tar` watches. */
    if (report.status) {
        home_step(file, UNMARK_FAILED);
        return report.status;
    }
    file->disk = report.answer.unmark.disk;
    if (report.answer.unmark.changed)
        home_forget(file);
    file->disk_limit = NO_DISK_LIMIT;
    home_step(file, UNMARK_DONE);
    versions_end(file, true);
    home_end_writing(file);
    return 0;
}

static bool is_doomed(void *arg)
{
    const struct home_file *file = arg;

    return file->doomed_at > 0 || file->is_deleted;
}

static void note_deleted(void *file)
{
    versions_note_deletion(file, false);
}

int home_conduct_flush(struct home_file *file)
{
    static const struct flush_host host = {path,   is_urgent,     publish,     prepare,      write_body,
                                           finish, abort_attempt, record,      is_unchanged, allow_eviction,
                                           unmark, is_doomed,     note_deleted};
    int error = flush_conduct(&host, file, file->server->run, file->id, &file->progress);

    file->covered_epoch = 0;
    return error;
}
