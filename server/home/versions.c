#include "server/home/versions.h"

#include "common/clock.h"
#include "server/home/file.h"
#include "server/home/flushing.h"
#include "server/home/lag.h"
#include "server/home/rounds.h"
#include "server/home/spare.h"
#include "server/rounds/cutter.h"

#define WARN_SECONDS 0.05 /* The cutter is asked no more often than this. */

/* A filter of the files that programs have read or written, since the home forgets those that it has evicted.
 * It may take another file for one of them, which costs only a needless copy. */
static size_t place_in_filter(const struct file_key *key)
{
    return (size_t)file_key_home(&(struct file_key){key->inode, key->birth, key->system}, KNOWN_FILES_BITS);
}

static void note_known(struct server *server, const struct file_key *key)
{
    const size_t place = place_in_filter(key);

    server->homes->known_files[place / 8] |= 1 << place % 8;
}

int on_version(struct request *request, const struct version_message *message)
{
    note_known(request->server, &message->key);
    return 0;
}

bool versions_knows(const struct server *server, const struct file_key *key)
{
    const size_t place = place_in_filter(key);

    return server->settings.keep_previous && server->homes->known_files[place / 8] >> place % 8 & 1;
}

void versions_note_reader(const struct home_file *file)
{
    if (file->server->settings.flush == FLUSH_ASYNC)
        note_known(file->server, &file->key);
}

void versions_warn_cutter(struct home_rounds *rounds, double closed_at)
{
    const double now = seconds_now();

    if (rounds->cut > rounds->ended || now - rounds->warned_at < WARN_SECONDS ||
        !rounds->server->settings.keep_previous)
        return;
    rounds->warned_at = now;
    cutter_warn(rounds->server, rounds->system, now - closed_at);
}

struct home_rounds *versions_begin_change(struct server *server, const struct file_facts *facts,
                                          bool may_retire)
{
    struct home_rounds *rounds = rounds_of(server, facts->key.system);
    const struct home_file *file = may_retire ? home_find_by_key(server, &facts->key) : NULL;

    if (file && file->is_successor && file->version_round > rounds->cut && file->counts.writers == 0)
        versions_warn_cutter(rounds, file->closed_at);
    while (may_retire && rounds->is_holding)
        task_wait(&rounds->changed);
    rounds->busy++;
    rounds_stir(rounds, STIR_BEGIN);
    return rounds;
}

void versions_end_change(struct home_rounds *rounds, enum stir stir)
{
    rounds->busy--;
    *(stir == STIR_BEGIN ? &rounds->began_at : &rounds->ended_at) = seconds_now();
}

static bool has_owed_spare(const struct home_file *file)
{
    return file->is_owed && file->spare && !file->spare->is_written;
}

/* The program is ahead of the disk, so the flush no longer waits for a pause in its writing. */
static void hurry_if_owed(struct home_file *file)
{
    if (file->is_owed && !flush_failure(file->flush))
        flush_request(file->flush, HASTE_IN_ORDER, true);
}

/* The version that the round is owed goes on to a spare, and any other is skipped. */
void versions_retire(struct home_file *file)
{
    if (file->state != FILE_DIRTY)
        return;
    if (file->is_owed || file->running_spare || (file->is_rewritten && !flush_has_waiters(file->flush)))
        home_interrupt_flush(file);
    if (file->state != FILE_DIRTY)
        return;
    file->previous_size = max_u64(home_size(file), file->base);
    if (!file->is_owed || (file->spare && !file->spare->is_current))
        lag_note_skip(file);
    if (file->is_owed && !file->spare && !spare_freeze(file))
        rounds_settle(file, true);
    file->is_rewritten |= file->spare != NULL;
    if (has_owed_spare(file))
        file->spare->is_current = false;
    else if (file->spare)
        spare_end(file, file->spare->terms.first <= file->rounds->cut);
    rounds_remove_version(file);
    rounds_pace(file);
    hurry_if_owed(file);
}

/* A version that is whole on disk counts for the checkpoint that has landed, unless it is known to be newer.
 */
static struct kept_terms terms_of_whole(const struct home_rounds *rounds, const struct home_file *file,
                                        int64_t mtime_ns)
{
    const bool is_landing = file && rounds->cut > rounds->ended && file->version_round > rounds->landed &&
                            file->version_round <= rounds->cut;

    return (struct kept_terms){rounds->system, is_landing ? rounds->cut : 0, rounds->cut, 0, mtime_ns};
}

bool versions_keeps_in_place(const struct home_file *file, const struct disk_state *disk,
                             struct kept_terms *terms)
{
    *terms = terms_of_whole(file->rounds, file, disk->mtime_ns);
    terms->file = file->id;
    return file->mode == FLUSH_ASYNC && disk->size > 0 && !file->is_unclosed &&
           versions_knows(file->server, &file->key) &&
           !flush_queue_is_short_of_space(file->server->homes->queue);
}

static void end_rewriting(struct home_file *file)
{
    if (file->rewritten_at > 0)
        DL_DELETE2(file->rounds->rewriting, file, rewriting_prev, rewriting_next);
    file->rewritten_at = 0;
}

void versions_note_open(struct home_file *file)
{
    file->was_unclosed = file->is_unclosed;
    file->is_unclosed = file->has_lost_writer = file->is_wanted_open = false;
    end_rewriting(file);
    if (file->is_rewritten) {
        file->rewritten_at = seconds_now();
        DL_APPEND2(file->rounds->rewriting, file, rewriting_prev, rewriting_next);
    }
    rounds_pace(file);
}

void versions_note_close(struct home_file *file, bool is_changed)
{
    struct home_rounds *rounds = file->rounds;

    if (file->mode == FLUSH_OFF || file->state == FILE_WRITING)
        return;
    end_rewriting(file);
    *(file->is_unclosed ? &rounds->killed_at : &rounds->closed_at) = seconds_now();
    /* HDF5 opens a file to write, and closes it untouched, before it creates it anew. */
    if (is_changed && !file->is_deleted) {
        if (file->mode == FLUSH_ASYNC)
            note_known(file->server, &file->key);
        rounds_add_version(file);
        lag_note_behind(file);
        lag_note_close(file);
    }
    rounds_note_change(rounds, STIR_END);
    rounds_pace(file);
}

/* Its hidden name will have either the version that is kept in place, or the one that is on its way there. */
static void doom_marked(struct home_file *file, struct doom_reply *reply)
{
    const struct home_rounds *rounds = file->rounds;

    if (file->is_kept_in_place || file->spare)
        versions_retire(file);
    if (!home_is_marked(file))
        return;
    reply->keeps = file->is_kept_in_place || (file->is_owed && !file->spare);
    reply->terms = file->is_kept_in_place ? file->kept
                                          : (struct kept_terms){rounds->system, rounds->cut, rounds->cut, 0,
                                                                file->time.mtime_ns};
}

/* A file that no program has used through the cache matters only while newer ones are behind. */
static bool is_worth_keeping(struct server *server, const struct file_facts *facts, bool is_known)
{
    if (!server->settings.keep_previous || facts->disk.size == 0)
        return false;
    const struct survey survey = cutter_survey(server, facts->key.system, 0, INFINITY);
    return !survey.is_short_of_space && (is_known || survey.lag > 0 || survey.has_manual);
}

int on_doom(struct request *request, const struct doom_message *message)
{
    struct server *server = request->server;
    const struct file_facts *facts = &message->facts;
    struct doom_reply reply = {.is_known = versions_knows(server, &facts->key)};
    const struct home_file *seen = home_find_by_key(server, &facts->key);

    if (server->is_stopping || (!seen && !is_worth_keeping(server, facts, reply.is_known)))
        return reply_with(request, &reply, sizeof reply);
    const bool was_asked = !seen;
    struct home_rounds *rounds = versions_begin_change(server, facts, true);
    struct home_file *file = home_enter_by_key(server, &facts->key);
    struct file_facts whole = *facts;

    if (file) {
        file->doomed_at = seconds_now();
        reply.is_known = true;
    }
    if (file && home_is_marked(file))
        doom_marked(file, &reply);
    const bool is_whole = !file || !home_is_marked(file);
    reply.held = is_whole || file->counts.opens > 0 ? 0 : file->id;
    if (is_whole) {
        whole.disk = file && file->disk.size > 0 ? file->disk : facts->disk;
        reply.terms = terms_of_whole(rounds, file, whole.disk.mtime_ns);
    }
    if (file)
        home_leave(file);
    if (is_whole)
        reply.keeps = was_asked || is_worth_keeping(server, &whole, versions_knows(server, &facts->key));
    rounds->is_changed = true;
    versions_end_change(rounds, STIR_END);
    return reply_with(request, &reply, sizeof reply);
}

void versions_note_deletion(struct home_file *file, bool is_kept)
{
    if (file->state == FILE_DIRTY && !file->is_owed)
        lag_note_skip(file);
    if (file->is_owed && !has_owed_spare(file) && (!is_kept || file->is_kept_in_place))
        rounds_settle(file, false);
    if (has_owed_spare(file))
        file->spare->is_current = false;
    if (!file->is_owed)
        lag_forget(file);
    file->is_deleted = true;
    end_rewriting(file);
    rounds_remove_version(file);
    hurry_if_owed(file);
    if (file->is_owed && file->counts.opens == 0 && file->state == FILE_DIRTY)
        home_order(file, ORDER_TO(disown));
}

void versions_end(struct home_file *file, bool has_arrived)
{
    const bool was_manual = file->mode == FLUSH_MANUAL && file->version_round > 0;

    rounds_settle(file, has_arrived);
    lag_forget(file);
    end_rewriting(file);
    file->is_rewritten = file->is_kept_in_place = false;
    if (was_manual || file->rounds->has_failed)
        rounds_note_change(file->rounds, STIR_QUIET);
    spare_end(file, !has_arrived && file->spare && file->spare->terms.first <= file->rounds->cut);
}
