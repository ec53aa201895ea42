#include "server/home/spare.h"

#include "flush/plan.h"
#include "server/home/file.h"
#include "server/home/lag.h"
#include "server/home/rounds.h"

#define SMALL_BYTES MIB /* A file of this size is always worth copying. */
#define LEAST_PART 8    /* A larger one is worth it if 1/LEAST_PART of it has been overwritten. */

static struct report order_spare(struct home_file *file, const struct home_spare *spare, struct order order)
{
    return reports_merge(order_give(file->server, file->members, spare->member_count, spare->id, 0, order),
                         spare->member_count);
}

/* The list of members may grow, and move, meanwhile. */
static struct report order_unlocked(struct home_file *file, const struct home_spare *spare,
                                    const uint16_t *to, size_t count, struct order order)
{
    home_unlock(file);
    const struct report report =
        reports_merge(order_give(file->server, to, count, spare->id, 0, order), count);
    mutex_lock(&file->mutex);
    return report;
}

static void freeze(struct home_file *file, struct home_spare *spare, uint64_t newer_than)
{
    const struct order order =
        ORDER_TO(freeze, spare->id = server_new_id(file->server), newer_than, spare->base,
                 (uint32_t)file->member_count, (uint32_t)file->shard_count);

    spare->member_count = file->member_count;
    struct report *reports =
        home_order_each(file, file->members, file->member_count,
                        order_with_tail(order, file->members, file->shard_count * sizeof *file->members));
    for (size_t i = 0; i < spare->member_count; i++) {
        if (reports[i].holds_file)
            APPEND(spare->holders, spare->holder_count, (struct flush_holder){0, file->members[i]});
    }
    free(reports);
}

/* A program that appends to a large file, or mends a little of it, is not writing a checkpoint there. */
static bool is_small_update(const struct home_file *file, const struct report *now)
{
    const uint64_t appended = now->size - min_u64(now->size, file->base);

    return file->base > SMALL_BYTES && now->dirty - min_u64(now->dirty, appended) < file->base / LEAST_PART;
}

static bool has_changes(const struct home_file *file, const struct report *now)
{
    return now->dirty > 0 || file->resized_at > file->progress.through;
}

static bool freeze_version(struct home_file *file, const struct report *now)
{
    if (!has_changes(file, now) || is_small_update(file, now))
        return false;
    const uint64_t round = file->rounds->cut + !file->is_owed;
    struct home_spare spare = {.size = max_u64(now->size, file->base),
                               .base = file->base,
                               .time = now->time,
                               .terms = {file->key.system, round, round, file->id, now->time.mtime_ns},
                               .is_current = true};

    lag_note_snapshot(file);
    freeze(file, &spare, file->progress.through);
    file->spare = must_copy(&spare, sizeof spare);
    return true;
}

bool spare_freeze(struct home_file *file)
{
    const struct report now = home_order(file, ORDER_TO(query, .admits = ADMIT_ALL));

    return freeze_version(file, &now);
}

/* Each holder writes, where it can, what it holds. The caller frees the list. */
static uint16_t *publish(struct home_file *file, struct home_spare *spare, int *error)
{
    struct report *reports = order_give(file->server, file->members, spare->member_count, spare->id, 0,
                                        ORDER_TO(publish, UINT64_MAX));
    uint16_t *holders = must_have(calloc(spare->holder_count, sizeof *holders));

    for (size_t i = 0, holder = 0; i < spare->member_count && holder < spare->holder_count; i++) {
        if (file->members[i] == spare->holders[holder].server)
            spare->holders[holder++].centre = reports[i].answer.publish.centre;
    }
    *error = reports_merge(reports, spare->member_count).status;
    flush_plan_sort(spare->holders, spare->holder_count);
    for (size_t i = 0; i < spare->holder_count; i++)
        holders[i] = spare->holders[i].server;
    return holders;
}

static int write_shares(struct home_file *file, const struct home_spare *spare, const uint16_t *holders,
                        uint16_t maker, const struct flush_plan *plan)
{
    struct share_terms terms = {.attempt = 1,
                                .through = UINT64_MAX,
                                .range = {0, spare->size},
                                .plan = *plan,
                                .holder_count = (uint32_t)spare->holder_count,
                                .writer_count = (uint32_t)spare->holder_count,
                                .alone = spare->size < SPREAD_FROM || spare->holder_count == 1,
                                .urgent = flush_is_urgent(file->flush)};

    if (!terms.alone &&
        order_unlocked(file, spare, holders, spare->holder_count, ORDER_TO(open_spare)).status)
        terms.alone = true;
    return order_unlocked(
               file, spare, terms.alone ? &maker : holders, terms.alone ? 1 : spare->holder_count,
               order_with_tail(ORDER_TO(write, terms), holders, spare->holder_count * sizeof *holders))
        .status;
}

static void drop_members(struct home_file *file, struct home_spare *spare)
{
    order_spare(file, spare, ORDER_TO(drop));
    free(spare->holders);
    spare->holders = NULL;
}

static int write_hidden_file(struct home_file *file, struct home_spare *spare)
{
    const uint16_t maker = file->primary;
    const struct flush_outline outline = {spare->size, NO_DISK_LIMIT, (uint32_t)spare->holder_count,
                                          file->wanted_stripes, false};
    int error;
    uint16_t *holders = publish(file, spare, &error);
    struct report made = {.status = error};

    file->running_spare = spare;
    if (!error)
        made = order_unlocked(file, spare, &maker, 1,
                              ORDER_TO(make_spare, outline, spare->terms, file->disk.mode & 0777));
    error =
        made.status ? made.status : write_shares(file, spare, holders, maker, &made.answer.make_spare.plan);
    if (!error)
        error =
            order_unlocked(file, spare, &maker, 1, ORDER_TO(finish_spare, spare->size, spare->time)).status;
    file->running_spare = NULL;
    drop_members(file, spare);
    if (error)
        home_order_primary(file, ORDER_TO(stop_keeping, spare->id));
    free(holders);
    return error;
}

void spare_write(struct home_file *file)
{
    struct home_spare *spare = file->spare;
    const int error = write_hidden_file(file, spare);

    /* A version that the file still has can arrive in place instead. */
    if (!error || !spare->is_current)
        rounds_settle(file, !error);
    file->skips_spare |= error && error != -ERR_CANCELLED && spare->is_current;
    if (!error)
        lag_note_arrival(file);
    spare->is_written = true;
    if (error || !spare->is_current)
        spare_end(file, true);
    else if (spare->terms.first > file->rounds->cut)
        rounds_await_cut(file->rounds);
}

void spare_end(struct home_file *file, bool keeps)
{
    struct home_spare *spare = file->spare;

    if (!spare)
        return;
    file->spare = NULL;
    if (!spare->is_written)
        drop_members(file, spare);
    else if (!keeps)
        home_order_primary(file, ORDER_TO(stop_keeping, spare->id));
    free(spare);
}

void spare_end_keeping_in_place(struct home_file *file)
{
    if (!file->is_kept_in_place)
        return;
    file->is_kept_in_place = false;
    home_order_primary(file, ORDER_TO(stop_keeping, 0));
}

/* Somebody needs the new version in place before its round has landed, so the old one makes way. If that
 * fails, the flush matters more. */
static void move_kept_version(struct home_file *file)
{
    struct home_spare spare = {.size = file->disk.size,
                               .base = file->disk.size,
                               .time = {1, file->kept.mtime_ns},
                               .terms = file->kept};

    freeze(file, &spare, UINT64_MAX);
    const int error = write_hidden_file(file, &spare);
    if (!error && file->kept.last > spare.terms.last)
        home_order_primary(file, ORDER_TO(carry_over, file->kept.last));
    if (error != -ERR_CANCELLED)
        spare_end_keeping_in_place(file);
}

bool spare_clear_way(struct home_file *file)
{
    const bool wants_spare = rounds_wants_spare(file) && !flush_is_pressing(file->flush);

    if (file->spare && !file->spare->is_written) {
        wants_spare ? spare_write(file) : spare_end(file, false);
        return true;
    }
    if (!wants_spare && !file->is_kept_in_place)
        return false;
    const struct report now = home_order(file, ORDER_TO(query, .admits = ADMIT_ALL));
    if (wants_spare && !file->spare) {
        /* Of a file that has grown much, it is cheaper to copy the old version. */
        file->skips_spare = now.size > 2 * file->previous_size + SMALL_BYTES || !freeze_version(file, &now);
        return true;
    }
    if (!file->is_kept_in_place || !has_changes(file, &now))
        return false;
    is_small_update(file, &now) ? spare_end_keeping_in_place(file) : move_kept_version(file);
    return true;
}
