#include "server/home/acts.h"

#include "server/home/demotions.h"
#include "server/home/file.h"
#include "server/home/flushing.h"
#include "server/home/life.h"
#include "server/home/opens.h"
#include "server/home/resize.h"
#include "server/home/rounds.h"
#include "server/home/shared.h"
#include "server/home/spare.h"
#include "server/home/versions.h"

static int wait_if_due(struct home_file *file)
{
    if (!home_is_marked(file) || home_flushes_unasked(file) || flush_is_coming(file->flush))
        return home_flush_and_wait(file);
    if (flush_failure(file->flush))
        return flush_result(file->flush);
    return explain(-ERR_NOT_DUE,
                   "%s is not on disk, and no flush is due: its mode is '%s'. Run `univistor flush`.",
                   file->path, flush_mode_name(file->mode));
}

static int release(struct home_file *file)
{
    int error = home_flush_and_wait(file);

    while (!error && file->state == FILE_UNMARKING)
        home_await_change(file);
    if (error || file->state == FILE_GONE)
        return error;
    if (file->authorship == BYTES_SCRATCH)
        file->authorship = BYTES_OURS;
    if (!home_is_marked(file)) {
        home_forget(file);
        home_review(file);
        return 0;
    }
    /* It is still open for writing, so only what is flushed can go. */
    file->epoch++;
    spare_end_keeping_in_place(file);
    home_order(file, ORDER_TO(allow_eviction, .at_once = true));
    return home_order_primary(file, ORDER_TO(yield)).status;
}

/* An append that has its offset is finished in the cache: on the disk, another could take that place first.
 */
static int demote(struct home_file *file)
{
    while (file->state == FILE_STAGING)
        home_await_change(file);
    if (file->state == FILE_GONE)
        return 0;
    file->is_demoted = true;
    file->epoch++;
    for (size_t i = 0; i < file->member_count; i++)
        demotions_add(file->server, &file->key, file->members[i]);
    if (home_order(file, ORDER_TO(demote, .is_final = false)).is_appended || file->append_holder)
        home_await_appends(file);
    if (file->state == FILE_GONE)
        return 0;
    home_order(file, ORDER_TO(demote, .is_final = true));
    home_close_writers(file);
    int error = release(file);
    /* A flush that was under way may have begun before the last writes. */
    if (!error && home_is_marked(file))
        error = release(file);
    return error;
}

/* A POSIX writer expects its writes to mix with those of a plain descriptor, as after an open by another
 * name. */
static bool has_posix_writer(const struct home_file *file)
{
    for (const struct home_open *open = file->opens; open; open = open->next) {
        if (open->terms.kind == KIND_POSIX && open->terms.flags & OPEN_WRITE)
            return true;
    }
    return false;
}

/* If this leaves `*done` false, the client truncates the disk's copy itself. */
static int truncate_file(struct home_file *file, uint64_t size, enum resizing how, bool *done)
{
    versions_retire(file);
    int error = home_resize(file, size, how);

    *done = error != -ERR_DROPPED;
    if (file->state == FILE_GONE)
        return 0;
    if (!*done)
        home_forget(file);
    else if (!error && file->state == FILE_DIRTY)
        versions_note_close(file, true);
    if (*done && error)
        return error;
    home_review(file);
    return 0;
}

static int set_time(struct home_file *file, int64_t mtime_ns)
{
    while (file->state == FILE_UNMARKING)
        home_await_change(file);
    if (home_is_marked(file))
        file->time = home_order(file, ORDER_TO(set_time, {file_clock_ns(), mtime_ns})).time;
    return 0;
}

static int act_on(struct home_file *file, const struct act_message *act, const char *path, bool *known)
{
    switch ((enum file_action)act->action) {
    case FILE_WAIT:
        return wait_if_due(file);
    case FILE_FLUSH:
        return home_flush_and_wait(file);
    case FILE_RELEASE:
        return has_posix_writer(file) ? demote(file) : release(file);
    case FILE_DEMOTE:
        return demote(file);
    case FILE_UNLINKED:
        if (act->facts.disk.links == 0 && !file->is_deleted)
            versions_note_deletion(file, act->argument);
        home_review(file);
        return 0;
    case FILE_RENAMED:
        return *path == '/' ? home_rename(file, path) : 0;
    case FILE_TRUNCATE:
        return truncate_file(file, act->argument, RESIZE_AT_ONCE, known);
    case FILE_SHORTEN:
        return truncate_file(file, act->argument, RESIZE_CACHED, known);
    case FILE_SET_TIME:
        return set_time(file, (int64_t)act->argument);
    case FILE_LAMINATE:
        if (file->state == FILE_WRITING)
            return explain(-EBUSY, "cannot laminate %s: it is open for writing. Wait for its close",
                           file->path);
        file->is_laminated = true;
        return 0;
    default:
        return 0;
    }
}

static void act_on_demotions(struct request *request, const struct act_message *act)
{
    const struct file_key *key = &act->facts.key;

    if (act->action == FILE_DEMOTE)
        demotions_add(request->server, key, request->peer);
    else if (act->action == FILE_PROMOTE && !home_find_by_key(request->server, key))
        demotions_lift(request->server, key, request->peer, act->argument);
    else if (act->action == FILE_UNLINKED && act->facts.disk.links == 0)
        demotions_forget(request->server, key);
}

/* Where times have whole seconds, a fraction would make the file newer than one that was written after it. */
static int64_t time_as_on_disk(int64_t mtime_ns, int64_t disks_ctime_ns)
{
    return disk_keeps_whole_seconds(disks_ctime_ns) ? time_from_ns(mtime_ns).tv_sec * NANOSECONDS : mtime_ns;
}

int on_home_act(struct request *request, const struct home_act_message *message)
{
    const struct act_message *act = &message->act;

    act_on_demotions(request, act);
    const bool retires = (act->action == FILE_TRUNCATE || act->action == FILE_SHORTEN) &&
                         home_find_by_key(request->server, &act->facts.key);
    struct home_rounds *rounds = retires ? versions_begin_change(request->server, &act->facts, true) : NULL;
    struct home_file *file = home_enter_by_key(request->server, &act->facts.key);
    struct act_reply reply = {.size = act->facts.disk.size,
                              .is_version = versions_knows(request->server, &act->facts.key)};
    bool known = file != NULL;
    int error = 0;

    if (file) {
        error = act_on(file, act, request->tail, &known);
        reply.marked = home_is_marked(file);
        if (act->action == FILE_QUERY && reply.marked) {
            reply.size = home_true_size(file, reply.size);
            reply.mtime_ns = time_as_on_disk(file->time.mtime_ns, act->facts.disk.ctime_ns);
            reply.has_time = file->time.changed_ns != 0;
        }
        if (act->action == FILE_UNLINKED || act->action == FILE_RENAMED)
            rounds_stir(file->rounds, STIR_END);
        home_leave(file);
    }
    if (rounds)
        versions_end_change(rounds, STIR_BEGIN);
    reply.known = known;
    return error ? error : reply_with(request, &reply, sizeof reply);
}

int on_strays_gone(struct request *request, const struct strays_gone_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);

    if (!file)
        return 0;
    home_recount(file);
    home_review(file);
    home_leave(file);
    return 0;
}

int on_evicted(struct request *request, const struct evicted_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);

    if (!file)
        return 0;
    if (file->state == FILE_CLEAN && message->everywhere)
        home_forget(file);
    if (file->state == FILE_CLEAN && home_order(file, ORDER_TO(query, .admits = ADMIT_ALL)).bytes == 0)
        home_step(file, BYTES_GONE);
    home_review(file);
    home_leave(file);
    return 0;
}

int on_needs_descriptor(struct request *request, const struct needs_descriptor_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);

    if (!file)
        return 0;
    int error = file->state == FILE_WRITING ? 0 : home_flush_and_wait(file);
    home_leave(file);
    return error;
}
