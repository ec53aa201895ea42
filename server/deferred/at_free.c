#include "server/deferred/at_free.h"

#include "common/file_time.h"
#include "server/deferred/drafts.h"
#include "server/deferred/flusher.h"
#include "server/deferred/folders.h"
#include "server/deferred/opens.h"
#include "server/deferred/real_folders.h"
#include "server/deferred/visitors.h"

#include <fcntl.h>
#include <sys/stat.h>

static uint32_t permissions_in(const struct folder *parent, const struct name_terms *terms)
{
    return terms->permissions & ALLPERMS &
           ~(parent->facts.acl_umask >= 0 ? (uint32_t)parent->facts.acl_umask : terms->umask);
}

static uint32_t group_in(const struct folder *parent, const struct name_terms *terms)
{
    return parent->facts.permissions & S_ISGID ? parent->facts.group : terms->group;
}

/* The flush has to be able to fill it. */
static bool make_folder(struct name_call *call, const struct spot *spot, const struct folder *parent)
{
    struct tree *tree = call->tree;
    const struct name_terms *terms = call->terms;
    const struct folder_facts facts = {.id = server_new_id(tree->server),
                                       .parent = parent->facts.id,
                                       .made_ns = file_clock_ns(),
                                       .permissions = (permissions_in(parent, terms) & ~(S_ISUID | S_ISGID)) |
                                                      (parent->facts.permissions & S_ISGID),
                                       .group = group_in(parent, terms),
                                       .acl_umask = parent->facts.acl_umask,
                                       .flush = terms->flush,
                                       .is_listed = true};

    if ((facts.permissions & S_IRWXU) != S_IRWXU)
        return false;
    folder_announce(tree, facts, spot->name.text);
    tree->server->deferral->made++;
    visitor_note_change(call->visitor, tree, tree->server->rank);
    tree->has_due_folders |= terms->flush == FLUSH_ASYNC;
    flusher_wake(tree);
    return true;
}

/* A draft begins with a writer, whose close makes it due. */
static bool make_file(struct name_call *call, struct spot *spot, const struct folder *parent)
{
    struct server *server = call->tree->server;
    const struct name_terms *terms = call->terms;
    const struct draft_head head = {.group = group_in(parent, terms),
                                    .permissions = (uint16_t)permissions_in(parent, terms),
                                    .flush = terms->flush};
    struct draft *draft = head.permissions & ~ACCESSPERMS ? NULL : draft_make(call->tree, &spot->name, head);

    if (!draft)
        return false;
    const struct draft_place place = draft_place_of(server, draft);
    draft_add_opener(server, draft, server->rank, O_WRONLY);
    call->reply.handle = visitor_add_handle(call->visitor, call->tree, place, true, terms->kind);
    call->reply.status = draft_status(draft);
    call->reply.head = place.address + 1;
    draft->openers->is_creators = true;
    draft_grant(server, draft);
    spot_unlock(call, spot, ENTRY_SET, place);
    return true;
}

int attempt_at_free(struct name_call *call, struct spot *spot)
{
    const enum name_verb verb = call->terms->verb;
    const struct folder *parent = folder_find(call->tree, spot->name.folder);

    if (!call_creates(call) &&
        verb != NAME_TAKE) /* The other end of a rename may have an error that comes first. */
        return call_refuse(call, ENOENT);
    if (verb == NAME_OPEN && call->terms->wants_folder[0])
        return call_refuse(call, EISDIR);
    if (verb != NAME_TAKE && call_may_draft(call, parent)) {
        if (call_marks_tree(call, spot))
            return ATTEMPT_AGAIN;
        if (verb == NAME_OPEN ? make_file(call, spot, parent) : make_folder(call, spot, parent))
            return ATTEMPT_SERVED;
    }
    if (parent->facts.is_real)
        return spot_pin(call, spot);
    spot_leave(call, spot);
    return folder_make_real(call->tree, spot->name.folder) ?: ATTEMPT_AGAIN;
}

int attempt_at_real(struct name_call *call, struct spot *spot)
{
    const struct name_terms *terms = call->terms;
    const struct folder *parent = folder_find(call->tree, spot->name.folder);
    const bool is_unlisted = spot->entry.kind == ENTRY_UNLISTED;
    const bool may_be_link =
        parent && (is_unlisted || spot->entry.type == DT_LNK || spot->entry.type == DT_UNKNOWN);

    if (parent && is_unlisted && call_creates(call) && !parent->facts.is_plain) {
        spot_leave(call, spot);
        folder_list(call->tree, spot->name.folder);
        return ATTEMPT_AGAIN;
    }
    if (may_be_link && terms->follows && !terms->is_resolved)
        return ATTEMPT_UNRESOLVED;
    return call_creates(call) || terms->verb == NAME_TAKE || terms->verb == NAME_CHANGE ||
                   terms->verb == NAME_REMOVE_FILE || terms->verb == NAME_REMOVE_FOLDER
               ? spot_pin(call, spot)
               : ATTEMPT_ON_DISK;
}
