#include "server/deferred/subtrees.h"

#include "common/clock.h"
#include "server/deferred/flusher.h"
#include "server/deferred/folders.h"
#include "server/deferred/names.h"
#include "server/deferred/real_folders.h"
#include "server/runtime/calls.h"

#define SHUT_TRIES 50
#define PAUSE_SECONDS 1e-3
#define RELEASE_TRIES 20
#define IDLE_SECONDS 1.0 /* Listing the folders again costs more than holding on to them for this long. */

static bool is_any(const struct tree *tree, const struct folder *folder)
{
    (void)tree, (void)folder;
    return true;
}

static bool is_due(const struct tree *tree, const struct folder *folder)
{
    (void)tree;
    return folder->facts.flush == FLUSH_ASYNC;
}

int subtree_flush(struct tree *tree, uint64_t id, enum folder_step step)
{
    return folder_step_all(tree, id, step, NULL)
               ?: folders_make_real(tree, id, step == FOLDER_FLUSH_DUE ? is_due : is_any);
}

static bool has_locks(struct folder *top)
{
    FOR_EACH_FOLDER (folder, top) {
        if (folder->locks > 0)
            return true;
    }
    return false;
}

/* The holder of a lock may be waiting for another one that is no longer granted. */
static uint64_t shut(struct folder *top)
{
    top->is_shut = true;
    for (int tries = 0; tries < SHUT_TRIES && has_locks(top); tries++)
        task_sleep(PAUSE_SECONDS);
    return has_locks(top) ? SUBTREE_LOCKED : 0;
}

static uint64_t survey(struct tree *tree, struct folder *top)
{
    uint64_t flags = names_are_pinned(tree) ? SUBTREE_PINNED : 0;

    FOR_EACH_FOLDER (folder, top) {
        const bool is_draft = folder != top && !folder->facts.is_real;

        if (folder->drafts || is_draft)
            flags |= SUBTREE_HAS_DRAFTS;
        if (folder->behind > 0 || (is_draft && folder->facts.flush != FLUSH_OFF))
            flags |= SUBTREE_IS_BEHIND;
    }
    tree->has_asked_for_release &= top != tree->root;
    return flags;
}

/* A folder is known to all servers before its name is unlocked. The steps that flush come without that lock,
 * and may find it gone. */
int on_folder_step(struct request *request, const struct folder_step_message *message)
{
    struct tree *tree = &request->server->deferral->trees[message->tree];
    struct folder *top = folder_find(tree, message->folder);
    uint64_t flags = 0;
    int error = 0;

    if (!top)
        return reply_with(request, &flags, sizeof flags);
    switch (message->step) {
    case FOLDER_UNDRAIN:
        top->drains--;
        break;
    case FOLDER_DRAIN:
    case FOLDER_FLUSH:
    case FOLDER_FLUSH_DUE:
        top->drains += message->step == FOLDER_DRAIN;
        error =
            drafts_flush(tree, message->folder, message->step == FOLDER_FLUSH_DUE ? CHOOSE_DUE : CHOOSE_ALL);
        break;
    case FOLDER_SHUT:
        flags = shut(top);
        break;
    case FOLDER_SURVEY:
        flags = survey(tree, top);
        break;
    case FOLDER_REOPEN:
        top->is_shut = false;
        task_wake_all(&tree->folders_changed);
        break;
    case FOLDER_FORGET:
        folder_forget(tree, top);
        break;
    }
    return error ? error : reply_with(request, &flags, sizeof flags);
}

/* A holder can tell what it has only when no shard has a lock out. */
static uint64_t shut_and_survey(struct tree *tree, uint64_t id)
{
    uint64_t flags;

    folder_step_all(tree, id, FOLDER_SHUT, &flags);
    if (!flags)
        folder_step_all(tree, id, FOLDER_SURVEY, &flags);
    return flags;
}

int subtree_forget(struct tree *tree, uint64_t id)
{
    const uint64_t flags = shut_and_survey(tree, id);
    const int error = flags & SUBTREE_LOCKED       ? -ERR_OUTDATED
                      : flags & SUBTREE_HAS_DRAFTS ? -ENOTEMPTY
                      : id == tree->root->facts.id ? tree_unmark(tree)
                                                   : 0;
    struct held_error held;

    error_hold(&held, error);
    folder_step_all(tree, id, error ? FOLDER_REOPEN : FOLDER_FORGET, NULL);
    return error_restore(&held);
}

/* -ERR_OUTDATED if it could not tell. */
static int try_to_release(struct tree *tree)
{
    struct name_entry entry;
    struct held_error held = {0};

    must(name_lock(tree, ROOT_NAME, &entry));
    if (entry.kind == ENTRY_FOLDER) {
        const uint64_t flags = shut_and_survey(tree, entry.place.id);

        error_hold(&held, flags & SUBTREE_LOCKED      ? -ERR_OUTDATED
                          : flags & SUBTREE_IS_BEHIND ? 0
                                                      : tree_unmark(tree));
        folder_step_all(tree, entry.place.id, flags || held.error ? FOLDER_REOPEN : FOLDER_FORGET, NULL);
        tree->is_release_wanted |= held.error || flags == SUBTREE_PINNED;
    }
    name_leave(tree, ROOT_NAME);
    return error_restore(&held);
}

static void release_when_idle(void *arg)
{
    struct tree *tree = arg;

    while (tree->is_release_wanted) {
        task_sleep(IDLE_SECONDS);
        tree->is_release_wanted = false;
        if (!tree->server->is_stopping)
            try_to_release(tree);
    }
    tree->is_releasing = false;
}

/* Those who ask while a release is under way share the next one. Names that stay in use mean that programs
 * are still at work, and so no failure. */
int on_release_tree(struct request *request, const struct release_tree_message *message)
{
    struct tree *tree = &request->server->deferral->trees[message->tree];
    const double asked_at = seconds_now();
    int error = 0;

    tree->is_release_wanted |= !message->waits;
    if (message->waits) {
        mutex_lock(&tree->releasing);
        for (int tries = 0; tree->released_at < asked_at && tries < RELEASE_TRIES; tries++) {
            const double began = seconds_now();

            if ((error = try_to_release(tree)) != -ERR_OUTDATED && error)
                break;
            tree->released_at = error ? tree->released_at : began;
        }
        mutex_unlock(&tree->releasing);
    }
    if (tree->is_release_wanted)
        task_start_once(&tree->is_releasing, release_when_idle, tree);
    return error == -ERR_OUTDATED ? 0 : error;
}

int tree_release(struct tree *tree)
{
    return peer_call(tree->server, name_shard(ROOT_NAME, tree->server->count),
                     TO_PEER(release_tree, tree->number, true), NULL);
}
