#include "server/deferred/renames.h"

#include "server/deferred/folders.h"
#include "server/deferred/real_folders.h"
#include "server/deferred/subtrees.h"
#include "server/deferred/visitors.h"

#include <stdio.h>

struct renaming {
    struct name_call *call;
    struct spot root; /* Folders are renamed one at a time, so that none comes to lie in itself. */
    struct spot from;
    struct spot to;
};

static int move_draft(struct renaming *renaming)
{
    struct name_call *call = renaming->call;
    struct spot *from = &renaming->from;
    struct spot *to = &renaming->to;
    const bool replaces = to->entry.kind == ENTRY_DRAFT;

    /* Each node recovers its drafts alone, and could not tell which of two with one name has replaced the
     * other. */
    if (replaces && file_home(from->entry.place.id) != file_home(to->entry.place.id) &&
        call->terms->flush != FLUSH_OFF)
        return ATTEMPT_ON_DISK;
    if (replaces &&
        call_holder(call, to->entry.place, (struct draft_terms){.action = DRAFT_RESERVE}, NULL, NULL) != 0)
        return ATTEMPT_ON_DISK;
    const int error =
        call_holder(call, from->entry.place, (struct draft_terms){DRAFT_RENAME, .offset = to->name.folder},
                    to->name.text, NULL);
    if (replaces)
        call_holder(call, to->entry.place,
                    (struct draft_terms){.action = error ? DRAFT_RELEASE : DRAFT_DELETE}, NULL, NULL);
    if (error)
        return error == -ERR_OUTDATED ? ATTEMPT_AGAIN : ATTEMPT_ON_DISK;
    visitor_note_change(call->visitor, call->tree, file_home(from->entry.place.id));
    spot_unlock(call, to, ENTRY_SET, from->entry.place);
    spot_unlock(call, from, ENTRY_ERASE, (struct draft_place){0});
    return ATTEMPT_SERVED;
}

static int move_folder(struct renaming *renaming)
{
    struct name_call *call = renaming->call;
    struct tree *tree = call->tree;
    const struct spot *to = &renaming->to;
    const struct folder_facts facts = folder_find(tree, renaming->from.entry.place.id)->facts;

    if (!renaming->root.is_locked)
        return ATTEMPT_AGAIN;
    if (facts.is_real ||
        (to->entry.kind == ENTRY_FOLDER && folder_find(tree, to->entry.place.id)->facts.is_real))
        return ATTEMPT_ON_DISK;
    const int error = to->entry.kind == ENTRY_FOLDER ? subtree_forget(tree, to->entry.place.id) : 0;
    if (error)
        return error == -ENOTEMPTY ? call_refuse(call, ENOTEMPTY) : ATTEMPT_AGAIN;
    folder_announce_move(tree, facts, &to->name);
    visitor_note_change(call->visitor, tree, file_home(facts.id));
    return ATTEMPT_SERVED;
}

/* Whether the one name is a folder that the other lies in. */
static bool holds(const struct tree *tree, const struct spot *outer, const struct spot *inner)
{
    return outer->entry.kind == ENTRY_FOLDER &&
           folder_is_within(folder_find(tree, inner->name.folder), folder_find(tree, outer->entry.place.id));
}

static bool is_disks(const struct spot *spot)
{
    return spot->entry.kind == ENTRY_ON_DISK || spot->entry.kind == ENTRY_UNLISTED;
}

/* The errors come in the order in which Linux looks for them. */
static int rename_locked(struct renaming *renaming, bool is_same)
{
    struct name_call *call = renaming->call;
    const struct spot *from = &renaming->from;
    const struct spot *to = is_same ? from : &renaming->to;
    const bool is_folder = from->entry.kind == ENTRY_FOLDER;

    if (from->entry.kind == ENTRY_FREE)
        return call_refuse(call, ENOENT);
    if (is_disks(from) || is_disks(to))
        return ATTEMPT_ON_DISK;
    if (call->terms->flags & RENAME_NOREPLACE && to->entry.kind != ENTRY_FREE)
        return call_refuse(call, EEXIST);
    if (!is_folder && (call->terms->wants_folder[0] || call->terms->wants_folder[1]))
        return call_refuse(call, ENOTDIR);
    if (holds(call->tree, from, to) || holds(call->tree, to, from))
        return call_refuse(call, holds(call->tree, from, to) ? EINVAL : ENOTEMPTY);
    if (is_same)
        return ATTEMPT_SERVED;
    if (!call_may_draft(call, folder_find(call->tree, to->name.folder)))
        return ATTEMPT_ON_DISK;
    if (to->entry.kind != ENTRY_FREE && is_folder != (to->entry.kind == ENTRY_FOLDER))
        return call_refuse(call, is_folder ? ENOTDIR : EISDIR);
    return is_folder ? move_folder(renaming) : move_draft(renaming);
}

static int compare(const struct name *a, const struct name *b)
{
    return a->folder != b->folder ? (a->folder > b->folder) - (a->folder < b->folder)
                                  : strcmp(a->text, b->text);
}

static int lock_and_rename(struct renaming *renaming)
{
    struct name_call *call = renaming->call;
    const int order = compare(&renaming->from.name, &renaming->to.name);
    int attempt =
        folder_named(call->tree, &renaming->from.name) ? spot_lock(call, &renaming->root) : ATTEMPT_GO_ON;

    if (attempt == ATTEMPT_GO_ON)
        attempt = spot_lock(call, order <= 0 ? &renaming->from : &renaming->to);
    if (attempt == ATTEMPT_GO_ON && order != 0)
        attempt = spot_lock(call, order < 0 ? &renaming->to : &renaming->from);
    if (attempt == ATTEMPT_GO_ON)
        attempt = rename_locked(renaming, order == 0);
    spot_leave(call, &renaming->from);
    spot_leave(call, &renaming->to);
    spot_leave(call, &renaming->root);
    return attempt;
}

int try_to_rename(struct name_call *call, const char *from, const char *to)
{
    struct renaming renaming = {.call = call};
    int attempt = call->terms->flags & ~RENAME_NOREPLACE ? ATTEMPT_ON_DISK
                                                         : call_walk(call, from, false, &renaming.from);

    if (attempt == ATTEMPT_GO_ON)
        attempt = call_walk(call, to, true, &renaming.to);
    if (attempt != ATTEMPT_GO_ON)
        return attempt;
    if (!renaming.from.name.folder || !renaming.to.name.folder)
        return ATTEMPT_ON_DISK;
    attempt = lock_and_rename(&renaming);
    if (attempt == ATTEMPT_AGAIN)
        return call_pause();
    const struct folder *target = folder_find(call->tree, renaming.to.name.folder);
    if (attempt != ATTEMPT_ON_DISK || renaming.to.entry.kind != ENTRY_UNLISTED || !target ||
        target->facts.is_plain)
        return attempt;
    folder_list(call->tree, target->facts.id);
    return ATTEMPT_AGAIN;
}
