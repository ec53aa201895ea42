#include "server/deferred/opens.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "flush/drafts.h"
#include "server/deferred/drafts.h"
#include "server/deferred/flusher.h"
#include "server/deferred/inodes.h"
#include "server/deferred/real_folders.h"
#include "server/home/guests.h"
#include "server/runtime/disk.h"

static bool writes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY;
}

void draft_add_opener(struct server *server, struct draft *draft, int from, int flags)
{
    struct tree *tree = draft_tree(server, draft);

    if (!draft->openers)
        draft->openers = NEW(struct openers);
    struct openers *openers = draft->openers;
    openers->servers =
        must_have(reallocarray(openers->servers, openers->count + 1, sizeof *openers->servers));
    openers->servers[openers->count++] = (uint16_t)from;
    if (!writes(flags))
        return;
    openers->is_creators = false;
    openers->writers++;
    draft->head.is_unclosed = true;
    tree->changed_at = seconds_now();
    if (draft->head.flush != FLUSH_OFF)
        guest_note_open(&tree->guest);
}

static bool may_open(const struct draft *draft, int flags)
{
    const unsigned needed = ((flags & O_ACCMODE) == O_WRONLY ? 0 : S_IRUSR) | (writes(flags) ? S_IWUSR : 0);

    return (draft->head.permissions & needed) == needed;
}

/* A writer with flush=off leaves the mode as it is, since an earlier writer may expect the draft on disk. */
int act_open(struct act *act)
{
    const int flags = (int)act->terms->flags;
    const enum flush_mode flush = (enum flush_mode)act->terms->offset;
    const int error = !may_open(act->draft, flags) && !act->terms->length ? -EACCES
                      : writes(flags)                                     ? act_begin_retiring(act)
                      : act->draft->state > DRAFT_BEING_WRITTEN           ? -ERR_NEEDS_REAL
                                                                          : 0;

    if (error)
        return error;
    struct draft *draft = act->draft;
    const bool rewrites = writes(flags) && draft->due_prev;
    if (writes(flags))
        act_retire(act);
    if (writes(flags) && flush != FLUSH_OFF)
        draft_set_flush(act->server, draft, flush);
    draft_add_opener(act->server, draft, act->request->peer, flags);
    if (rewrites) {
        draft->openers->is_rewritten = true;
        act->tree->rewrites++;
        act->tree->rewritten_at = seconds_now();
    }
    if (flags & O_TRUNC) {
        draft_set_size(act->server, draft, 0);
        act_touch(act);
    }
    return act_reply_with_status(act);
}

static void finish_writing(const struct act *act)
{
    struct draft *draft = act->draft;
    struct tree *tree = act->tree;
    char path[PATH_MAX];

    draft->head.is_unclosed = draft->openers->has_lost_writer && draft->head.size > 0;
    draft->openers->has_lost_writer = false;
    draft->openers->is_creators = false;
    draft->closed_at = seconds_now();
    act->server->deferral->last_size = draft->head.size;
    if (slot_size(act->server->deferral->slabs, draft->head.bytes) >= 4 * max_u64(draft->head.size, 32))
        draft_move_bytes(act->server, draft,
                         slabs_take(act->server->deferral->slabs, max_u64(draft->head.size, 1)));
    draft_end_rewriting(act->server, draft);
    if (!draft->folder || draft->head.flush == FLUSH_OFF)
        return;
    if (draft->head.is_unclosed && !(act->terms->flags & CLOSE_GAVE_UP) &&
        draft_path(act->server, draft, path) == 0)
        log_warning("%s was never closed. It is kept as it stands.", path);
    guest_note_close(&tree->guest, draft->head.is_unclosed);
    if (draft->head.flush != FLUSH_ASYNC)
        return;
    tree->successors++;
    draft_set_due(act->server, draft, true);
    flusher_wake(tree);
}

struct real_file {
    char path[PATH_MAX];
    struct draft_head head;
    uint64_t inode;
};

static int make_empty(void *arg)
{
    struct real_file *file = arg;

    return draft_make_empty(file->path, &file->head, &file->inode);
}

static int remove_real(void *arg)
{
    direct_unlink(AT_FDCWD, ((const struct real_file *)arg)->path, 0);
    return 0;
}

static void call_hand_over_off(struct act *act)
{
    struct real_file file;

    draft_path(act->server, act->draft, file.path);
    disk_run(act->server, act->tree->device, remove_real, &file);
    act->draft->head.is_begun = false;
    act_set_state(act, DRAFT_IDLE);
}

/* A writer's close waits for a flush that is under way, since that has already taken the file for one that is
 * not closed. */
int act_close(struct act *act)
{
    const unsigned flags = act->terms->flags;

    if (act->draft->state == DRAFT_HANDING_OVER)
        call_hand_over_off(act);
    if (flags & CLOSE_WRITER && !draft_is_idle(act->server, act->draft, true) && act_await_idle(act) != 0)
        return 0;
    struct draft *draft = act->draft;
    struct openers *openers = draft->openers;
    size_t i = 0;
    while (openers->servers[i] != act->request->peer)
        i++;
    openers->servers[i] = openers->servers[--openers->count];
    openers->has_lost_writer |= flags & CLOSE_WRITER && flags & CLOSE_KILLED;
    if (flags & CLOSE_WRITER && --openers->writers == 0)
        finish_writing(act);
    if (openers->count > 0)
        return 0;
    free(openers->servers);
    free(openers);
    draft->openers = NULL;
    if (!draft->folder && draft->state == DRAFT_IDLE)
        draft_remove(act->server, draft);
    return 0;
}

bool act_begin_hand_over(struct act *act)
{
    struct real_file file;

    while (act_await_idle(act) == 0 && act->draft->folder && !act->draft->folder->facts.is_real) {
        if (folder_make_real(act->tree, act->draft->folder->facts.id) != 0)
            return false;
    }
    if (!act->draft || act->draft->openers->count > 1 || draft_path(act->server, act->draft, file.path) != 0)
        return false;
    file.head = act->draft->head;
    act->draft->state = DRAFT_HANDING_OVER;
    COMMIT(act->draft->head.is_begun, true);
    tree_await_view(act->tree, file.path);
    if (disk_run(act->server, act->tree->device, make_empty, &file) != 0) {
        act->draft->head.is_begun = false;
        act_set_state(act, DRAFT_IDLE);
        return false;
    }
    inodes_note(act->server, file.head.id, file.inode);
    draft_tell_openers(act->server, act->draft, file.path);
    act_reply_with_bytes(act, 0, DRAFT_BYTES)->is_handed_over = true;
    return true;
}

int act_end_hand_over(struct act *act)
{
    if (act->draft->state != DRAFT_HANDING_OVER)
        return -EINVAL;
    if (act->terms->flags) {
        call_hand_over_off(act);
    } else {
        act->server->deferral->made_real++;
        draft_remove(act->server, act->draft);
    }
    return 0;
}
