#include "server/deferred/act_steps.h"

#include "common/clock.h"
#include "common/file_time.h"
#include "server/deferred/drafts.h"
#include "server/home/guests.h"

int act_find_again(struct act *act)
{
    act->draft = draft_find(act->server, act->place);
    return act->draft ? 0 : -ERR_MADE_REAL;
}

int act_find_idle(struct act *act)
{
    return act_find_again(act) ?: draft_is_idle(act->server, act->draft, false) ? 0 : -ERR_NEEDS_REAL;
}

int act_await_idle(struct act *act)
{
    int error;

    while ((error = act_find_idle(act)) == -ERR_NEEDS_REAL)
        draft_await_change(act->server, act->draft);
    return error;
}

void act_set_state(struct act *act, enum draft_state state)
{
    act->draft->state = state;
    task_wake_all(&act->tree->drafts_changed);
}

struct draft_reply *act_reply_with_bytes(const struct act *act, uint64_t offset, uint64_t length)
{
    const struct draft_status status = draft_status(act->draft);
    const uint64_t taken = offset < status.size ? min_u64(length, status.size - offset) : 0;
    struct draft_reply *reply = reply_room(act->request, sizeof *reply + taken);

    *reply = (struct draft_reply){.status = status};
    memcpy(reply + 1, draft_bytes(act->server, act->draft) + (taken > 0 ? offset : 0), taken);
    return reply;
}

int act_reply_with_status(const struct act *act)
{
    act_reply_with_bytes(act, 0, 0);
    return 0;
}

int act_begin_retiring(struct act *act)
{
    if (act->draft->due_prev)
        guest_begin_retiring(&act->tree->guest, act->draft->closed_at);
    return act_find_idle(act) ?: act->draft->is_owed ? -ERR_NEEDS_REAL : 0;
}

void act_retire(const struct act *act)
{
    struct tree *tree = act->tree;

    if (!act->draft->due_prev)
        return;
    tree->successors -= act->draft->closed_at > tree->cut_at;
    draft_set_due(act->server, act->draft, false);
    guest_note_change(&tree->guest, STIR_END);
}

void act_touch(const struct act *act)
{
    act->draft->head.mtime_ns = act->draft->head.ctime_ns = file_clock_ns();
    act->tree->changed_at = seconds_now();
}
