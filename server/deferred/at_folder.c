#include "server/deferred/at_folder.h"

#include "server/deferred/drafts.h"
#include "server/deferred/folders.h"
#include "server/deferred/names.h"
#include "server/deferred/real_folders.h"
#include "server/deferred/subtrees.h"
#include "server/deferred/visitors.h"
#include "server/runtime/calls.h"

#include <fcntl.h>
#include <sys/stat.h>

static int look(struct name_call *call, const struct folder *folder)
{
    const struct folder_facts *facts = &folder->facts;

    if (facts->is_real)
        return ATTEMPT_ON_DISK;
    call->reply.status = (struct draft_status){.id = facts->id,
                                               .atime_ns = facts->made_ns,
                                               .mtime_ns = facts->made_ns,
                                               .ctime_ns = facts->made_ns,
                                               .mode = S_IFDIR | facts->permissions,
                                               .group = facts->group,
                                               .links = 2};
    for (const struct folder *child = folder->children; child; child = child->next)
        call->reply.status.links++;
    return ATTEMPT_SERVED;
}

static int list(struct name_call *call, const struct folder *folder)
{
    struct server *server = call->tree->server;
    const int attempt = look(call, folder);
    struct name_list folders = {0};

    for (const struct folder *child = folder->children; child; child = child->next) {
        if (!child->facts.is_real)
            name_list_add(&folders, child->facts.id, DT_DIR, folder_name(child).text);
    }
    struct packet **replies =
        peer_call_all(server, TO_PEER(list_drafts, folder->facts.id, call->tree->number));
    size_t length = folders.length;
    for (int rank = 0; rank < server->count; rank++)
        length += replies[rank]->header.length;
    char *end = (char *)reply_room(call->request, sizeof call->reply + length) + sizeof call->reply;
    if (folders.length > 0)
        end = mempcpy(end, folders.bytes, folders.length);
    for (int rank = 0; rank < server->count; rank++)
        end = mempcpy(end, replies[rank]->body, replies[rank]->header.length);
    replies_free(server, replies);
    free(folders.bytes);
    return attempt;
}

static int make_real(struct name_call *call, struct spot *spot, const struct folder *folder)
{
    if (folder->facts.is_real)
        return ATTEMPT_ON_DISK;
    spot_leave(call, spot);
    return folder_make_real(call->tree, spot->entry.place.id) ?: ATTEMPT_AGAIN;
}

static int open_folder(struct name_call *call, struct spot *spot, const struct folder *folder)
{
    const unsigned flags = call->terms->flags;

    if (folder->facts.is_real || !call->terms->may_draft || (flags & O_TMPFILE) == O_TMPFILE)
        return make_real(call, spot, folder);
    if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL) && !call->terms->wants_folder[0])
        return call_refuse(call, EEXIST);
    return flags & (O_CREAT | O_ACCMODE) ? call_refuse(call, EISDIR) : look(call, folder);
}

static int remove_folder(struct name_call *call, struct spot *spot, const struct folder *folder)
{
    const bool is_real = folder->facts.is_real;
    const int error = subtree_forget(call->tree, folder->facts.id);

    if (error == -ERR_OUTDATED) {
        spot_leave(call, spot);
        return call_pause();
    }
    if (error)
        return error == -ENOTEMPTY ? call_refuse(call, ENOTEMPTY) : error;
    tree_ask_for_release(call->tree);
    visitor_note_change(call->visitor, call->tree, call->tree->server->rank);
    return is_real ? spot_pin(call, spot) : ATTEMPT_SERVED;
}

static int flush_all(struct name_call *call, struct spot *spot)
{
    const bool takes_due = call->terms->verb == NAME_AWAIT_ALL;

    spot_leave(call, spot);
    int error = subtree_flush(call->tree, spot->entry.place.id, takes_due ? FOLDER_FLUSH_DUE : FOLDER_FLUSH);

    if (!error && spot->name.folder == 0) /* Taking the mark off later would change the folder's time. */
        error = tree_release(call->tree);
    return error ? error : ATTEMPT_ON_DISK;
}

/* The program is about to rename it, or to change who may do what in it. */
static int give_up(struct name_call *call, struct spot *spot, const struct folder *folder)
{
    const uint64_t id = folder->facts.id;
    const int error = folder->facts.is_real ? subtree_forget(call->tree, id) : -ENOTEMPTY;

    if (error != -ENOTEMPTY && error != -ERR_OUTDATED)
        return error ? error : spot_pin(call, spot);
    spot_leave(call, spot);
    if (error == -ERR_OUTDATED)
        return call_pause();
    const bool drains = !call->drained;
    if (drains)
        call->drained = id;
    return subtree_flush(call->tree, id, drains ? FOLDER_DRAIN : FOLDER_FLUSH) ?: ATTEMPT_AGAIN;
}

static int set_mode(struct name_call *call, struct spot *spot, const struct folder *folder)
{
    struct folder_facts facts = folder->facts;

    if (facts.is_real || (call->terms->permissions & S_IRWXU) != S_IRWXU)
        return give_up(call, spot, folder);
    facts.permissions = call->terms->permissions & ALLPERMS;
    folder_announce(call->tree, facts, spot->name.text);
    return ATTEMPT_SERVED;
}

int attempt_at_folder(struct name_call *call, struct spot *spot)
{
    const struct folder *folder = folder_find(call->tree, spot->entry.place.id);

    switch ((enum name_verb)call->terms->verb) {
    case NAME_LOOK:
        return look(call, folder);
    case NAME_LIST:
        return list(call, folder);
    case NAME_OPEN:
        return open_folder(call, spot, folder);
    case NAME_MAKE_FOLDER:
        return call_refuse(call, EEXIST);
    case NAME_REMOVE_FILE:
        return folder->facts.is_real ? ATTEMPT_ON_DISK : call_refuse(call, EISDIR);
    case NAME_REMOVE_FOLDER:
        return remove_folder(call, spot, folder);
    case NAME_SET_MODE:
        return set_mode(call, spot, folder);
    case NAME_USE:
        return make_real(call, spot, folder);
    case NAME_SET_TIMES:
    case NAME_USE_ALL:
    case NAME_AWAIT_ALL:
        return flush_all(call, spot);
    default:
        return give_up(call, spot, folder);
    }
}
