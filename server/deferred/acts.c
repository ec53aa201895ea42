#include "server/deferred/acts.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/file_time.h"
#include "flush/drafts.h"
#include "server/deferred/drafts.h"
#include "server/deferred/flusher.h"
#include "server/deferred/folders.h"
#include "server/deferred/inodes.h"
#include "server/deferred/real_folders.h"
#include "server/home/guests.h"
#include "server/runtime/disk.h"

#include <stdio.h>

#define LOOK_SECONDS 0.25

/* One action. `draft` has to be found again after each wait. */
struct act {
    struct request *request;
    struct server *server;
    struct tree *tree;
    struct draft_place place;
    const struct draft_terms *terms;
    struct draft *draft;
};

static int find_again(struct act *act)
{
    act->draft = draft_find(act->server, act->place);
    return act->draft ? 0 : -ERR_MADE_REAL;
}

static int find_idle(struct act *act)
{
    return find_again(act) ?: draft_is_idle(act->server, act->draft, false) ? 0 : -ERR_NEEDS_REAL;
}

static int await_idle(struct act *act)
{
    int error;

    while ((error = find_idle(act)) == -ERR_NEEDS_REAL)
        draft_await_change(act->server, act->draft);
    return error;
}

static void set_state(struct act *act, enum draft_state state)
{
    act->draft->state = state;
    task_wake_all(&act->tree->drafts_changed);
}

static struct draft_reply *reply_with_bytes(const struct act *act, uint64_t offset, uint64_t length)
{
    const struct draft_status status = draft_status(act->draft);
    const uint64_t taken = offset < status.size ? min_u64(length, status.size - offset) : 0;
    struct draft_reply *reply = reply_room(act->request, sizeof *reply + taken);

    *reply = (struct draft_reply){.status = status};
    memcpy(reply + 1, draft_bytes(act->server, act->draft) + (taken > 0 ? offset : 0), taken);
    return reply;
}

static int reply_with_status(const struct act *act)
{
    reply_with_bytes(act, 0, 0);
    return 0;
}

/* Comes before a closed version is replaced, deleted or changed. */
static int begin_retiring(struct act *act)
{
    if (act->draft->due_prev)
        guest_begin_retiring(&act->tree->guest, act->draft->closed_at);
    return find_idle(act) ?: act->draft->is_owed ? -ERR_NEEDS_REAL : 0;
}

static void retire(const struct act *act)
{
    struct tree *tree = act->tree;

    if (!act->draft->due_prev)
        return;
    tree->successors -= act->draft->closed_at > tree->cut_at;
    draft_set_due(act->server, act->draft, false);
    guest_note_change(&tree->guest, STIR_END);
}

static void touch(const struct act *act)
{
    act->draft->head.mtime_ns = act->draft->head.ctime_ns = file_clock_ns();
    act->tree->changed_at = seconds_now();
}

/* Makes its slot hold `size` bytes. Returns 0 only if it has not waited since it last looked at the draft. */
static int make_room(struct act *act, uint64_t size)
{
    struct server *server = act->server;
    const uint64_t larger = size > DRAFT_BYTES ? NO_SLOT : slot_take(server, size);
    const int error = find_idle(act) ?: larger == NO_SLOT ? -ERR_NEEDS_REAL : 0;

    if (!error && slot_size(server->deferral->slabs, act->draft->head.bytes) < size)
        draft_move_bytes(server, act->draft, larger);
    else
        slot_give_back(server, larger);
    return error;
}

/* Puts the bytes at the offset, and zeros before them. With none, only makes the draft that long. */
static int store(struct act *act, uint64_t offset, const char *bytes, uint64_t length)
{
    const bool appends = act->terms->action == DRAFT_APPEND;
    int error = offset > DRAFT_BYTES ? -ERR_NEEDS_REAL : find_idle(act);

    while (!error && (offset = appends ? act->draft->head.size : offset) + length >
                         slot_size(act->server->deferral->slabs, act->draft->head.bytes))
        error = make_room(act, offset + length);
    if (error)
        return error;
    const uint64_t size = act->draft->head.size;
    char *stored = draft_bytes(act->server, act->draft);
    if (offset > size)
        memset(stored + size, 0, offset - size);
    memcpy(stored + offset, bytes, length);
    draft_set_size(act->server, act->draft, max_u64(size, offset + length));
    touch(act);
    reply_with_bytes(act, 0, 0)->offset = offset;
    return 0;
}

static int write_bytes(struct act *act)
{
    const int error = store(act, act->terms->offset, act->request->tail, act->request->tail_length);

    if (!error)
        draft_grant(act->server, act->draft);
    return error;
}

static int resize(struct act *act)
{
    const int error = store(act, act->terms->length, "", 0);

    if (!error && !act->terms->flags)
        draft_set_size(act->server, act->draft, act->terms->length);
    return error;
}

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

/* What somebody expects on disk does not become scratch. */
static int open_draft(struct act *act)
{
    const int flags = (int)act->terms->flags;
    const enum flush_mode flush = (enum flush_mode)act->terms->offset;
    const int error = !may_open(act->draft, flags) && !act->terms->length ? -EACCES
                      : writes(flags)                                     ? begin_retiring(act)
                      : act->draft->state > DRAFT_BEING_WRITTEN           ? -ERR_NEEDS_REAL
                                                                          : 0;

    if (error)
        return error;
    struct draft *draft = act->draft;
    const bool rewrites = writes(flags) && draft->due_prev;
    if (writes(flags))
        retire(act);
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
        touch(act);
    }
    return reply_with_status(act);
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
    set_state(act, DRAFT_IDLE);
}

/* A writer's close waits for a flush under way, which has taken the file for one that is not closed. */
static int close_draft(struct act *act)
{
    const unsigned flags = act->terms->flags;

    if (act->draft->state == DRAFT_HANDING_OVER)
        call_hand_over_off(act);
    if (flags & CLOSE_WRITER && !draft_is_idle(act->server, act->draft, true) && await_idle(act) != 0)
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

/* A file that its only writer has outgrown becomes an ordinary cached one, with no flush. False if it cannot.
 */
static bool begin_hand_over(struct act *act)
{
    struct real_file file;

    while (await_idle(act) == 0 && act->draft->folder && !act->draft->folder->facts.is_real) {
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
        set_state(act, DRAFT_IDLE);
        return false;
    }
    inodes_note(act->server, file.head.id, file.inode);
    draft_tell_openers(act->server, act->draft, file.path);
    reply_with_bytes(act, 0, DRAFT_BYTES)->is_handed_over = true;
    return true;
}

static int end_hand_over(struct act *act)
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

static void flush_after_interval(void *arg)
{
    struct act *act = arg;
    const double deadline = seconds_now() + act->server->settings.flush_interval;

    while (find_again(act) == 0 && act->draft->openers && act->draft->folder && !act->server->is_stopping) {
        if (seconds_now() >= deadline && draft_flush(act->tree, act->place) == 0)
            break;
        task_sleep(LOOK_SECONDS);
    }
    free(act);
}

static int note_sync(const struct act *act)
{
    if (act->draft->head.flush == FLUSH_ASYNC && !act->draft->openers->is_synced)
        task_start(flush_after_interval, must_copy(act, sizeof *act));
    act->draft->openers->is_synced = true;
    return reply_with_status(act);
}

static int set_attributes(struct act *act)
{
    const struct draft_terms *terms = act->terms;
    struct draft_head *head = &act->draft->head;

    if (find_idle(act) != 0 || terms->flags & ~ACCESSPERMS)
        return -ERR_NEEDS_REAL;
    if (terms->action == DRAFT_SET_MODE)
        head->permissions = (uint16_t)terms->flags;
    if (terms->action == DRAFT_SET_TIMES && terms->atime_ns != TIME_UNCHANGED)
        head->atime_ns = terms->atime_ns;
    if (terms->action == DRAFT_SET_TIMES && terms->mtime_ns != TIME_UNCHANGED)
        head->mtime_ns = terms->mtime_ns;
    head->ctime_ns = file_clock_ns();
    return reply_with_status(act);
}

static int delete_draft(struct act *act)
{
    const int error = act->draft->state == DRAFT_RESERVED ? 0 : begin_retiring(act);

    if (error)
        return error;
    retire(act);
    set_state(act, DRAFT_IDLE);
    if (act->draft->openers)
        draft_set_name(act->server, act->draft, NO_SLOT);
    else
        draft_remove(act->server, act->draft);
    return 0;
}

static int reserve(struct act *act)
{
    const int error = begin_retiring(act);

    if (!error)
        set_state(act, DRAFT_RESERVED);
    return error;
}

static int rename_draft(struct act *act)
{
    struct name name = {.folder = act->terms->offset};

    snprintf(name.text, sizeof name.text, "%s", act->request->tail);
    const uint64_t stored = draft_name_make(act->server, &name);
    const int error = find_idle(act)
                          ?: stored == NO_SLOT                  ? -ERR_NEEDS_REAL
                         : !folder_find(act->tree, name.folder) ? -ERR_OUTDATED
                                                                : 0;
    if (error) {
        slot_give_back(act->server, stored);
        return error;
    }
    draft_set_name(act->server, act->draft, stored);
    act->draft->head.ctime_ns = file_clock_ns();
    return 0;
}

int on_draft_act(struct request *request, const struct draft_act_message *message)
{
    const struct draft_terms *terms = &message->terms;
    struct act act = {.request = request, .server = request->server, .place = message->place, .terms = terms};

    if (find_again(&act) != 0)
        return -ERR_MADE_REAL;
    act.tree = draft_tree(act.server, act.draft);
    switch ((enum draft_action)terms->action) {
    case DRAFT_LOOK:
    case DRAFT_READ:
        reply_with_bytes(&act, terms->offset, terms->action == DRAFT_READ ? terms->length : 0);
        return 0;
    case DRAFT_WRITE:
    case DRAFT_APPEND:
        return write_bytes(&act);
    case DRAFT_RESIZE:
        return resize(&act);
    case DRAFT_SET_MODE:
    case DRAFT_SET_TIMES:
        return set_attributes(&act);
    case DRAFT_SYNC:
        return note_sync(&act);
    case DRAFT_CLOSE:
        return close_draft(&act);
    case DRAFT_LEAVE:
        return terms->flags && begin_hand_over(&act) ? 0 : draft_flush(act.tree, act.place) ?: -ERR_MADE_REAL;
    case DRAFT_HANDED_OVER:
        return end_hand_over(&act);
    case DRAFT_OPEN:
        return open_draft(&act);
    case DRAFT_MAKE_REAL:
        return terms->flags && !act.draft->due_prev ? -ERR_NOT_DUE : draft_flush(act.tree, act.place);
    case DRAFT_RESERVE:
        return reserve(&act);
    case DRAFT_RELEASE:
        set_state(&act, DRAFT_IDLE);
        return 0;
    case DRAFT_DELETE:
        return delete_draft(&act);
    case DRAFT_RENAME:
        return rename_draft(&act);
    }
    return -EINVAL;
}
