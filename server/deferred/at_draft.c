#include "server/deferred/at_draft.h"

#include "server/deferred/at_free.h"
#include "server/deferred/folders.h"
#include "server/deferred/visitors.h"

#include <fcntl.h>

static int ask(struct name_call *call, const struct spot *spot, struct draft_terms terms)
{
    return call_holder(call, spot->entry.place, terms, NULL, &call->reply.status);
}

/* These return an error of the holder's, or an attempt. */

static int refuse_if_there(struct name_call *call, const struct spot *spot, int error)
{
    return ask(call, spot, (struct draft_terms){.action = DRAFT_LOOK}) ?: call_refuse(call, error);
}

static int need_real(struct name_call *call, const struct spot *spot)
{
    return ask(call, spot, (struct draft_terms){.action = DRAFT_LOOK}) ?: -ERR_NEEDS_REAL;
}

static int open_draft(struct name_call *call, struct spot *spot)
{
    const struct name_terms *terms = call->terms;
    const bool writes = (terms->flags & O_ACCMODE) != O_RDONLY;

    if ((terms->flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL))
        return refuse_if_there(call, spot, EEXIST);
    if (terms->flags & O_DIRECTORY)
        return refuse_if_there(call, spot, ENOTDIR);
    if (!terms->may_draft || terms->flags & O_PATH ||
        (writes && !call_may_draft(call, folder_find(call->tree, spot->name.folder))))
        return need_real(call, spot);
    if (writes && call_marks_tree(call, spot))
        return ATTEMPT_AGAIN;
    const int error =
        ask(call, spot,
            (struct draft_terms){DRAFT_OPEN, terms->flags, .offset = terms->flush, terms->is_privileged});
    if (!error)
        call->reply.handle =
            visitor_add_handle(call->visitor, call->tree, spot->entry.place, writes, terms->kind);
    return error == -EACCES ? call_refuse(call, EACCES) : error;
}

static int delete_draft(struct name_call *call, struct spot *spot)
{
    const int error =
        call_holder(call, spot->entry.place, (struct draft_terms){.action = DRAFT_DELETE}, NULL, NULL);

    if (!error) {
        visitor_note_change(call->visitor, call->tree, call->tree->server->rank);
        spot_unlock(call, spot, ENTRY_ERASE, (struct draft_place){0});
    }
    return error;
}

static int serve(struct name_call *call, struct spot *spot)
{
    const struct name_terms *terms = call->terms;

    if (terms->wants_folder[0] && terms->verb != NAME_MAKE_FOLDER && terms->verb != NAME_TAKE)
        return refuse_if_there(call, spot, call_creates(call) ? EISDIR : ENOTDIR);
    switch ((enum name_verb)terms->verb) {
    case NAME_LOOK:
        return ask(call, spot, (struct draft_terms){.action = DRAFT_LOOK});
    case NAME_OPEN:
        return open_draft(call, spot);
    case NAME_MAKE_FOLDER:
        return refuse_if_there(call, spot, EEXIST);
    case NAME_REMOVE_FILE:
        return delete_draft(call, spot);
    case NAME_REMOVE_FOLDER:
    case NAME_LIST:
        return refuse_if_there(call, spot, ENOTDIR);
    case NAME_SET_MODE:
        return ask(call, spot, (struct draft_terms){DRAFT_SET_MODE, .flags = terms->permissions});
    case NAME_SET_TIMES:
        return ask(
            call, spot,
            (struct draft_terms){DRAFT_SET_TIMES, .atime_ns = terms->atime_ns, .mtime_ns = terms->mtime_ns});
    default:
        return need_real(call, spot);
    }
}

int attempt_at_draft(struct name_call *call, struct spot *spot)
{
    const struct draft_place place = spot->entry.place;
    int result = serve(call, spot);

    if (result == -ERR_MADE_REAL) {
        spot->entry = (struct name_entry){.kind = ENTRY_ON_DISK, .type = DT_REG};
        return attempt_at_real(call, spot);
    }
    if (result != -ERR_NEEDS_REAL)
        return result;
    spot_leave(call, spot);
    result = call_holder(call, place,
                         (struct draft_terms){DRAFT_MAKE_REAL, .flags = call->terms->verb == NAME_AWAIT_ALL},
                         NULL, NULL);
    return result == -ERR_MADE_REAL || !result ? ATTEMPT_AGAIN : result;
}
