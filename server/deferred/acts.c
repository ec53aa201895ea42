#include "server/deferred/acts.h"

#include "common/clock.h"
#include "common/file_time.h"
#include "server/deferred/drafts.h"
#include "server/deferred/flusher.h"
#include "server/deferred/folders.h"
#include "server/deferred/opens.h"

#include <stdio.h>
#include <sys/stat.h>

#define LOOK_SECONDS 0.25

/* Makes its slot hold `size` bytes. Returns 0 only if it has not waited since it last looked at the draft. */
static int make_room(struct act *act, uint64_t size)
{
    struct server *server = act->server;
    const uint64_t larger = size > DRAFT_BYTES ? NO_SLOT : slot_take(server, size);
    const int error = act_find_idle(act) ?: larger == NO_SLOT ? -ERR_NEEDS_REAL : 0;

    if (!error && slot_size(server->deferral->slabs, act->draft->head.bytes) < size)
        draft_move_bytes(server, act->draft, larger);
    else
        slot_give_back(server, larger);
    return error;
}

/* Puts the bytes at the offset, and fills any gap before them with zeros. With no bytes, it only makes the
 * draft at least that long. */
static int store(struct act *act, uint64_t offset, const char *bytes, uint64_t length)
{
    const bool appends = act->terms->action == DRAFT_APPEND;
    int error = offset > DRAFT_BYTES ? -ERR_NEEDS_REAL : act_find_idle(act);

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
    act_touch(act);
    act_reply_with_bytes(act, 0, 0)->offset = offset;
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

static void flush_after_interval(void *arg)
{
    struct act *act = arg;
    const double deadline = seconds_now() + act->server->settings.flush_interval;

    while (act_find_again(act) == 0 && act->draft->openers && act->draft->folder &&
           !act->server->is_stopping) {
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
    return act_reply_with_status(act);
}

static int set_attributes(struct act *act)
{
    const struct draft_terms *terms = act->terms;
    struct draft_head *head = &act->draft->head;

    if (act_find_idle(act) != 0 || terms->flags & ~ACCESSPERMS)
        return -ERR_NEEDS_REAL;
    if (terms->action == DRAFT_SET_MODE)
        head->permissions = (uint16_t)terms->flags;
    if (terms->action == DRAFT_SET_TIMES && terms->atime_ns != TIME_UNCHANGED)
        head->atime_ns = terms->atime_ns;
    if (terms->action == DRAFT_SET_TIMES && terms->mtime_ns != TIME_UNCHANGED)
        head->mtime_ns = terms->mtime_ns;
    head->ctime_ns = file_clock_ns();
    return act_reply_with_status(act);
}

static int delete_draft(struct act *act)
{
    const int error = act->draft->state == DRAFT_RESERVED ? 0 : act_begin_retiring(act);

    if (error)
        return error;
    act_retire(act);
    act_set_state(act, DRAFT_IDLE);
    if (act->draft->openers)
        draft_set_name(act->server, act->draft, NO_SLOT);
    else
        draft_remove(act->server, act->draft);
    return 0;
}

static int reserve(struct act *act)
{
    const int error = act_begin_retiring(act);

    if (!error)
        act_set_state(act, DRAFT_RESERVED);
    return error;
}

static int rename_draft(struct act *act)
{
    struct name name = {.folder = act->terms->offset};

    snprintf(name.text, sizeof name.text, "%s", act->request->tail);
    const uint64_t stored = draft_name_make(act->server, &name);
    const int error = act_find_idle(act)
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

    if (act_find_again(&act) != 0)
        return -ERR_MADE_REAL;
    act.tree = draft_tree(act.server, act.draft);
    switch ((enum draft_action)terms->action) {
    case DRAFT_LOOK:
    case DRAFT_READ:
        act_reply_with_bytes(&act, terms->offset, terms->action == DRAFT_READ ? terms->length : 0);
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
        return act_close(&act);
    case DRAFT_LEAVE:
        return terms->flags && act_begin_hand_over(&act) ? 0 : draft_flush(act.tree, act.place) ?: -ERR_MADE_REAL;
    case DRAFT_HANDED_OVER:
        return act_end_hand_over(&act);
    case DRAFT_OPEN:
        return act_open(&act);
    case DRAFT_MAKE_REAL:
        return terms->flags && !act.draft->due_prev ? -ERR_NOT_DUE : draft_flush(act.tree, act.place);
    case DRAFT_RESERVE:
        return reserve(&act);
    case DRAFT_RELEASE:
        act_set_state(&act, DRAFT_IDLE);
        return 0;
    case DRAFT_DELETE:
        return delete_draft(&act);
    case DRAFT_RENAME:
        return rename_draft(&act);
    }
    return -EINVAL;
}
