#include "server/deferred/verbs.h"

#include "common/clock.h"
#include "common/paths.h"
#include "server/deferred/at_draft.h"
#include "server/deferred/at_folder.h"
#include "server/deferred/at_free.h"
#include "server/deferred/folders.h"
#include "server/deferred/renames.h"
#include "server/deferred/visitors.h"

#include <fcntl.h>

static int attempt_on(struct name_call *call, const char *path)
{
    struct spot spot;
    int attempt = call_walk(call, path, call_creates(call) || call->terms->verb == NAME_TAKE, &spot);

    if (attempt == ATTEMPT_GO_ON)
        attempt = spot_lock(call, &spot);
    if (attempt != ATTEMPT_GO_ON)
        return attempt;
    switch ((enum entry_kind)spot.entry.kind) {
    case ENTRY_FOLDER:
        attempt = attempt_at_folder(call, &spot);
        break;
    case ENTRY_DRAFT:
        attempt = attempt_at_draft(call, &spot);
        break;
    case ENTRY_FREE:
        attempt = attempt_at_free(call, &spot);
        break;
    case ENTRY_ON_DISK:
    case ENTRY_UNLISTED:
        attempt = attempt_at_real(call, &spot);
        break;
    }
    spot_leave(call, &spot);
    return attempt;
}

/* `other` is the second path of a rename. */
static int call_tree(struct name_call *call, const char *path, const char *other)
{
    struct held_error held;
    int attempt;

    do
        attempt = other ? try_to_rename(call, path, other) : attempt_on(call, path);
    while (attempt == ATTEMPT_AGAIN);
    if (!call->drained)
        return attempt;
    error_hold(&held, attempt < 0 ? attempt : 0);
    folder_step_all(call->tree, call->drained, FOLDER_UNDRAIN, NULL);
    call->drained = 0;
    return error_restore(&held) ?: attempt;
}

/* What the cache itself puts beside a file, it does not tell the shards of. */
static bool is_ours(const struct server *server, const char *path, const struct tree *tree)
{
    return strstr(path + strlen(tree->path), ".univistor") ||
           path_is_within(path, server->settings.state_dir) || path_is_within(path, server->settings.run_dir);
}

static bool is_well_formed(const char *path)
{
    const size_t length = strlen(path);

    return *path == '/' && length < PATH_MAX && !strstr(path, "//") && !strstr(path, "/./") &&
           !strstr(path, "/../") &&
           (length == 1 || (strcmp(strrchr(path, '/'), "/") != 0 && strcmp(strrchr(path, '/'), "/.") != 0 &&
                            strcmp(strrchr(path, '/'), "/..") != 0));
}

/* A folder above a deferred one is flushed, renamed or changed with it. */
static int call_trees(struct name_call *call, const char *path, const char *other)
{
    struct server *server = call->request->server;
    struct deferral *deferral = server->deferral;
    int attempt = ATTEMPT_ON_DISK;

    for (call->tree = deferral->trees; attempt >= 0 && call->tree < deferral->trees + deferral->tree_count;
         call->tree++) {
        const struct tree *tree = call->tree;

        if (path_is_within(path, tree->path))
            return is_ours(server, path, tree) ||
                           (other && (!path_is_within(other, tree->path) || is_ours(server, other, tree)))
                       ? ATTEMPT_ON_DISK
                       : call_tree(call, path, other);
        if (path_is_within(tree->path, path) && call->terms->verb >= NAME_USE_ALL)
            attempt = call_tree(call, tree->path, NULL);
    }
    return attempt;
}

int on_name_call(struct request *request, const struct name_call_message *message)
{
    const struct name_terms *terms = &message->terms;
    const char *other = terms->verb == NAME_RENAME ? request_second_text(request) : NULL;
    struct name_call call = {
        .request = request, .visitor = visitor_of(request), .terms = terms, .began = seconds_now()};

    if (terms->verb >= NAME_VERBS || terms->flush > FLUSH_OFF || terms->kind >= FILE_KINDS ||
        !is_well_formed(request->tail) || (terms->verb == NAME_RENAME && (!other || !is_well_formed(other))))
        return -EINVAL;
    const int attempt = call_trees(&call, request->tail, other);
    if (attempt < 0) {
        visitor_drop_pin(call.visitor, call.reply.pin, false);
        return attempt;
    }
    call.reply.verdict = (uint32_t)attempt;
    call.reply.status.device = call.reply.status.id ? call.tree->device : 0;
    memcpy(request->reply ? request->reply->body : reply_room(request, sizeof call.reply), &call.reply,
           sizeof call.reply);
    return 0;
}
