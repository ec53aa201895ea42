#include "server/deferred/flusher.h"

#include "common/clock.h"
#include "flush/drafts.h"
#include "server/deferred/drafts.h"
#include "server/deferred/folders.h"
#include "server/deferred/inodes.h"
#include "server/deferred/real_folders.h"
#include "server/home/guests.h"
#include "server/hosts/on_flush.h"
#include "server/member/share.h"
#include "server/runtime/calls.h"
#include "server/runtime/complaints.h"
#include "server/runtime/disk.h"

#include <stdio.h>

#define SIDE_BY_SIDE 16
#define BATCH 16
#define IN_ONE_PASS 4096
#define QUIET_SECONDS 1.0
#define OLDEST_SECONDS 10.0
#define RETRY_SECONDS 5.0
#define LOOK_SECONDS 0.05
#define POLL_SECONDS 0.002

struct flushing {
    struct tree *tree;
    struct draft_place *places;
    size_t count;
    size_t next;
    bool takes_only_due; /* One that is opened for writing again is passed over. */
    bool takes_deleted;
    struct complaints complaints;
};

struct batch {
    struct mark owner;
    size_t count;
    struct draft *drafts[BATCH];
    struct draft_job jobs[BATCH];
    char paths[BATCH][PATH_MAX];
};

void draft_tell_openers(struct server *server, const struct draft *draft, const char *path)
{
    const size_t count = draft->openers ? draft->openers->count : 0;
    uint16_t *servers = count > 0 ? must_copy(draft->openers->servers, count * sizeof *servers) : NULL;

    for (size_t i = 0; i < count; i++)
        peer_call(server, servers[i],
                  with_tail(TO_PEER(draft_arrived, draft->head.id, !draft->folder), path, strlen(path)),
                  NULL);
    free(servers);
}

static void note_arrival(struct tree *tree, struct draft *draft, const struct draft_job *job)
{
    struct server *server = tree->server;
    struct deferral *deferral = server->deferral;
    char path[PATH_MAX];

    if (job->is_beside && draft_path(server, draft, path) == 0)
        tree_note_diversion(tree, path, job->path);
    draft->state = DRAFT_LEAVING;
    inodes_note(server, draft->head.id, job->key.inode);
    draft_tell_openers(server, draft, job->path);
    if (draft->head.flush == FLUSH_OFF || !draft->folder)
        APPEND(
            deferral->temporaries, deferral->temporary_count,
            (struct temporary){must_have(strdup(job->path)), job->key.inode, job->key.birth, tree->device});
    else if (!draft->head.is_unclosed)
        on_flush_announce(server, job->path);
    if (draft->head.flush == FLUSH_ASYNC)
        guest_note_version(&tree->guest, &job->key);
    if (draft->due_prev)
        guest_note_arrival(&tree->guest, draft->closed_at);
    if (draft->head.flush == FLUSH_MANUAL && tree->manual == 1)
        guest_note_change(&tree->guest, STIR_QUIET);
    shares_count_flushed(server, draft->head.size);
    deferral->made_real++;
    draft_remove(server, draft);
}

/* `error` is explained. */
static void note_failure(struct flushing *flushing, struct draft *draft, int error)
{
    struct tree *tree = flushing->tree;
    const bool is_news = !tree->failure;

    must_set_text(&tree->failure, explanation(error));
    if (is_news)
        log_warning("%s", tree->failure);
    complain(&flushing->complaints, explain(error, "%s", tree->failure));
    draft->has_failed = true;
    draft->is_owed = false;
    draft_set_due(tree->server, draft, draft->due_prev != NULL);
    task_wake_all(&tree->drafts_changed);
}

static int explain_failure(int error, const char *path)
{
    return explain(
        error,
        "cannot flush %s: %s.\n           It is safe in the cache. Mend that, then run `univistor flush`.",
        path, error_text(error));
}

static int write_on_worker(void *arg)
{
    struct batch *batch = arg;

    drafts_write(batch->jobs, batch->count, &batch->owner);
    return 0;
}

static void write_batch(struct flushing *flushing, struct batch *batch)
{
    struct tree *tree = flushing->tree;

    if (batch->count == 0)
        return;
    for (size_t i = 0; tree->coherence == TIMED && i < batch->count; i++)
        tree_await_view(tree, batch->paths[i]);
    disk_run(tree->server, tree->device, write_on_worker, batch);
    shares_count_progress(tree->server, tree->system);
    for (size_t i = 0; i < batch->count; i++) {
        struct draft *draft = batch->drafts[i];

        if (batch->jobs[i].error) {
            draft->state = DRAFT_IDLE;
            draft->head.is_begun = false;
            note_failure(flushing, draft, explain_failure(batch->jobs[i].error, batch->jobs[i].path));
        } else {
            note_arrival(tree, draft, &batch->jobs[i]);
        }
    }
    batch->count = 0;
}

static void add_to_batch(struct flushing *flushing, struct batch *batch, struct draft *draft)
{
    const struct server *server = flushing->tree->server;
    char *path = batch->paths[batch->count];
    const int error = draft_path(server, draft, path);

    if (error) {
        note_failure(flushing, draft, explain_failure(error, path));
        return;
    }
    batch->jobs[batch->count] =
        (struct draft_job){.path = path, .head = draft->head, .bytes = draft_bytes(server, draft)};
    batch->drafts[batch->count++] = draft;
    draft->state = DRAFT_BEING_WRITTEN;
    COMMIT(draft->head.is_begun, true);
}

static struct draft *find_if_wanted(const struct flushing *flushing, struct draft_place place)
{
    struct draft *draft = draft_find(flushing->tree->server, place);

    return draft && (draft->due_prev || !flushing->takes_only_due) &&
                   (draft->folder || flushing->takes_deleted)
               ? draft
               : NULL;
}

/* The batch is written before any wait, so that nobody waits for its drafts longer than the disk takes. */
static void take(struct flushing *flushing, struct batch *batch, struct draft_place place)
{
    struct tree *tree = flushing->tree;

    for (struct draft *draft; (draft = find_if_wanted(flushing, place));) {
        const bool is_idle = draft_is_idle(tree->server, draft, false);

        if (is_idle && (!draft->folder || draft->folder->facts.is_real)) {
            add_to_batch(flushing, batch, draft);
            return;
        }
        if (batch->count > 0) {
            write_batch(flushing, batch);
        } else if (!is_idle) {
            draft_await_change(tree->server, draft);
        } else {
            const int error = folder_make_real(tree, draft->folder->facts.id);

            if (error && (draft = find_if_wanted(flushing, place))) {
                note_failure(flushing, draft, error);
                return;
            }
        }
    }
}

static uint64_t bytes_of(const struct flushing *flushing, size_t first, size_t end)
{
    uint64_t bytes = 0;

    for (size_t i = first; i < end; i++) {
        const struct draft *draft = find_if_wanted(flushing, flushing->places[i]);

        bytes += draft ? draft->head.size : 0;
    }
    return bytes;
}

static void flush_some(void *arg, size_t index)
{
    struct flushing *flushing = arg;
    struct server *server = flushing->tree->server;
    struct batch *batch = must_have(malloc(sizeof *batch));

    (void)index;
    batch->count = 0;
    batch->owner = (struct mark){.run = server->run};
    snprintf(batch->owner.instance, sizeof batch->owner.instance, "%s", server->settings.instance);
    while (flushing->next < flushing->count) {
        const size_t first = flushing->next;
        const size_t end = flushing->next +=
            server->settings.flush_rate ? 1 : min_u64(BATCH, (flushing->count - first) / SIDE_BY_SIDE + 1);

        shares_keep_pace(server, bytes_of(flushing, first, end));
        for (size_t i = first; i < end; i++)
            take(flushing, batch, flushing->places[i]);
        write_batch(flushing, batch);
    }
    free(batch);
}

/* Flushes the chosen drafts, and frees the list of their places. */
static int carry_out(struct flushing *flushing)
{
    struct tree *tree = flushing->tree;

    tree->flushes++;
    task_for_each(min_u64(flushing->count, tree->server->settings.flush_rate ? 1 : SIDE_BY_SIDE), flush_some,
                  flushing);
    tree->flushes--;
    free(flushing->places);
    if (flushing->count > 0 && !flushing->complaints.error && !(tree->due && tree->due->due_prev->has_failed))
        must_set_text(&tree->failure, NULL);
    return complaints_result(&flushing->complaints);
}

static void choose(struct flushing *flushing, const struct draft *draft)
{
    APPEND(flushing->places, flushing->count, draft_place_of(flushing->tree->server, draft));
}

int drafts_flush(struct tree *tree, uint64_t top, enum flush_choice choice)
{
    struct flushing flushing = {.tree = tree, .takes_only_due = choice == CHOOSE_DUE};
    struct folder *first = folder_find(tree, top);

    FOR_EACH_FOLDER (folder, first) {
        for (const struct draft *draft = folder->drafts; draft; draft = draft->next) {
            if (choice == CHOOSE_DUE ? draft->due_prev != NULL
                                     : choice == CHOOSE_ALL || draft->head.flush != FLUSH_OFF)
                choose(&flushing, draft);
        }
    }
    return carry_out(&flushing);
}

int draft_flush(struct tree *tree, struct draft_place place)
{
    return carry_out(&(struct flushing){
        .tree = tree, .places = must_copy(&place, sizeof place), .count = 1, .takes_deleted = true});
}

static bool is_own_and_behind(const struct tree *tree, const struct folder *folder)
{
    return file_home(folder->facts.id) == tree->server->rank && folder->facts.flush != FLUSH_OFF;
}

static bool is_own_and_due(const struct tree *tree, const struct folder *folder)
{
    return is_own_and_behind(tree, folder) && folder->facts.flush == FLUSH_ASYNC;
}

int own_folders_flush(struct tree *tree, enum flush_choice choice)
{
    tree->has_due_folders = false;
    const int error = tree->root
                          ? folders_make_real(tree, tree->root->facts.id,
                                              choice == CHOOSE_DUE ? is_own_and_due : is_own_and_behind)
                          : 0;

    tree->has_due_folders |= error != 0;
    return error;
}

static int flush_oldest(struct tree *tree)
{
    struct flushing flushing = {.tree = tree, .takes_only_due = true};

    for (const struct draft *draft = tree->due; draft && flushing.count < IN_ONE_PASS;
         draft = draft->due_next)
        choose(&flushing, draft);
    return carry_out(&flushing) ?: tree->has_due_folders ? own_folders_flush(tree, CHOOSE_DUE) : 0;
}

/* As a rule, a round flushes the drafts before this does. A file that is deleted before either never reaches
 * the disk. */
static void flush_in_background(void *arg)
{
    struct tree *tree = arg;
    double failed_at = -INFINITY;

    while ((tree->due || tree->has_due_folders) && !tree->server->is_stopping) {
        const double now = seconds_now();
        const bool is_time = tree->hurries > 0 || now - tree->changed_at > QUIET_SECONDS ||
                             (tree->due && now - tree->due->closed_at > OLDEST_SECONDS) ||
                             drafts_are_crowded(tree->server);
        const bool would_fail = now - failed_at < RETRY_SECONDS && (!tree->due || tree->due->has_failed);

        if (!is_time || would_fail || tree->flushes > 0)
            task_sleep(tree->hurries > 0 ? POLL_SECONDS : LOOK_SECONDS);
        else if (flush_oldest(tree) != 0)
            failed_at = seconds_now();
    }
    tree->is_flusher_running = false;
}

void flusher_wake(struct tree *tree)
{
    tree->changed_at = seconds_now();
    task_start_once(&tree->is_flusher_running, flush_in_background, tree);
}

static void flush_due_now(void *arg)
{
    struct tree *tree = arg;

    if (tree->flushes == 0 && flush_oldest(tree) != 0 && !tree->failure)
        must_set_text(&tree->failure, "a folder cannot be made. See `univistor flush`.");
}

static bool has_own_due_folders(const struct tree *tree)
{
    FOR_EACH_FOLDER (folder, tree->root) {
        if (!folder->facts.is_real && is_own_and_due(tree, folder))
            return true;
    }
    return false;
}

int drafts_await(struct tree *tree, double patience)
{
    const double began = seconds_now();
    double progressed_at = began;
    uint64_t progress = 0;
    int error = 0;

    tree->hurries++;
    task_start(flush_due_now, tree);
    while (!error && ((tree->due && tree->due->closed_at <= began) || has_own_due_folders(tree))) {
        task_sleep(POLL_SECONDS);
        if (progress != shares_progress(tree->server, tree->system))
            progressed_at = seconds_now();
        progress = shares_progress(tree->server, tree->system);
        if (tree->failure && (!tree->due || tree->due->has_failed))
            error = explain(-EIO, "%s", tree->failure);
        else if (seconds_now() - progressed_at > STALL_SECONDS)
            error = explain(-ERR_STALLED, "%s is still behind: %s.", tree->path, error_text(-ERR_STALLED));
        else if (seconds_now() - began > patience)
            error = -ERR_WOULD_WAIT;
    }
    tree->hurries--;
    return error;
}
