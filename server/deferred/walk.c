#include "server/deferred/walk.h"

#include "common/clock.h"
#include "server/deferred/folders.h"
#include "server/deferred/names.h"
#include "server/deferred/real_folders.h"
#include "server/deferred/visitors.h"
#include "server/runtime/calls.h"

#include <fcntl.h>
#include <sys/stat.h>

#define PAUSE_SECONDS 1e-3
/* A walk waits only this many seconds for a pinned name. The pin may be the caller's own, as in a rename into
 * the folder that is renamed. */
#define PIN_PATIENCE 1.0

int call_refuse(struct name_call *call, int error)
{
    call->reply.error = -error;
    return ATTEMPT_SERVED;
}

int call_pause(void)
{
    task_sleep(PAUSE_SECONDS);
    return ATTEMPT_AGAIN;
}

void spot_unlock(const struct name_call *call, struct spot *spot, enum entry_change change,
                 struct draft_place place)
{
    name_unlock(call->tree, &spot->name, change, place);
    spot->is_locked = false;
}

void spot_leave(const struct name_call *call, struct spot *spot)
{
    if (spot->is_locked)
        spot_unlock(call, spot, ENTRY_KEEP, (struct draft_place){0});
}

/* Under the lock, this server's table agrees with the shard's about the name. */
int spot_lock(struct name_call *call, struct spot *spot)
{
    spot->is_locked = name_lock(call->tree, &spot->name, &spot->entry) == 0;
    return spot->is_locked ? ATTEMPT_GO_ON : call_pause();
}

int spot_pin(struct name_call *call, struct spot *spot)
{
    if (!call->reply.pin)
        call->reply.pin = server_new_number(call->tree->server);
    visitor_add_pin(call->visitor, call->reply.pin, call->tree, &spot->name);
    spot_unlock(call, spot, ENTRY_PIN, (struct draft_place){0});
    return ATTEMPT_ON_DISK;
}

bool call_creates(const struct name_call *call)
{
    const enum name_verb verb = call->terms->verb;

    return verb == NAME_MAKE_FOLDER ||
           ((verb == NAME_OPEN || verb == NAME_TAKE) && call->terms->flags & O_CREAT);
}

bool call_marks_tree(struct name_call *call, struct spot *spot)
{
    if (call->terms->flush == FLUSH_OFF || call->tree->root->facts.is_marked)
        return false;
    spot_leave(call, spot);
    tree_mark(call->tree);
    return true;
}

bool call_may_draft(const struct name_call *call, const struct folder *folder)
{
    if (!call->terms->may_draft || call->tree->server->is_stopping || !(folder->facts.permissions & S_IWUSR))
        return false;
    while (folder && folder->drains == 0 && !folder->facts.is_plain)
        folder = folder->parent;
    return !folder;
}

int call_holder(const struct name_call *call, struct draft_place place, struct draft_terms terms,
                const char *text, struct draft_status *status)
{
    struct packet *reply;
    const int error =
        peer_call(call->tree->server, file_home(place.id),
                  with_tail(TO_PEER(draft_act, place, terms), text, text ? strlen(text) : 0), &reply);

    if (error)
        return error;
    if (status)
        *status = ((const struct draft_reply *)reply->body)->status;
    free(reply);
    return 0;
}

/* The path goes on through a name that is no folder in this server's table. */
static int cross(struct name_call *call, struct spot *spot, bool adopts)
{
    const int attempt = spot_lock(call, spot);

    if (attempt != ATTEMPT_GO_ON)
        return attempt;
    spot_leave(call, spot);
    switch ((enum entry_kind)spot->entry.kind) {
    case ENTRY_FOLDER:
        return ATTEMPT_AGAIN;
    case ENTRY_FREE:
        return call_refuse(call, ENOENT);
    case ENTRY_DRAFT:
        return call_refuse(call, ENOTDIR);
    case ENTRY_ON_DISK:
    case ENTRY_UNLISTED:
        break;
    }
    if (spot->entry.is_pinned && adopts && seconds_now() - call->began < PIN_PATIENCE)
        return call_pause();
    if (!spot->entry.is_pinned && adopts && folder_adopt(call->tree, &spot->name))
        return ATTEMPT_AGAIN;
    return call->terms->is_resolved || !call->tree->root ? ATTEMPT_ON_DISK : ATTEMPT_UNRESOLVED;
}

int call_walk(struct name_call *call, const char *path, bool adopts, struct spot *spot)
{
    const struct tree *tree = call->tree;

    *spot = (struct spot){0};
    if (!tree->root && !adopts)
        return ATTEMPT_ON_DISK;
    for (const char *rest = path + strlen(tree->path); *rest == '/';) {
        const struct folder *folder = folder_named(tree, &spot->name);
        const size_t length = strcspn(++rest, "/");

        if (!folder)
            return cross(call, spot, adopts);
        if (!(folder->facts.permissions & S_IXUSR))
            return ATTEMPT_ON_DISK;
        if (length > NAME_MAX)
            return call_refuse(call, ENAMETOOLONG);
        spot->name.folder = folder->facts.id;
        *(char *)mempcpy(spot->name.text, rest, length) = '\0';
        rest += length;
    }
    return ATTEMPT_GO_ON;
}
