/* These are the calls on paths in deferred folders. client/draft.c has the calls on open drafts. */
#include "client/deferred.h"

#include "client/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

static bool changes_names(const struct name_terms *terms)
{
    return terms->verb == NAME_OPEN ? (terms->flags & O_ACCMODE) != O_RDONLY
                                    : terms->verb >= NAME_MAKE_FOLDER && terms->verb <= NAME_RENAME;
}

int client_name_call(struct client *client, const struct name_request *request, struct name_reply *reply)
{
    struct call call = CALL(name_call, request->terms);
    struct answer answer = {.fields = reply, .size = sizeof *reply, .wants_tail = request->names != NULL};
    const size_t length = strlen(request->path);
    char both[request->other ? length + strlen(request->other) + 2 : 1];

    call.tail = request->other ? both : request->path;
    call.tail_length =
        request->other ? (size_t)(stpcpy(stpcpy(both, request->path) + 1, request->other) - both) : length;
    const int error = link_call(&client->link, call, &answer);
    if (!error && request->names) {
        *request->names = answer.tail;
        *request->names_length = answer.tail_length;
    }
    if (!error && reply->verdict == NAME_SERVED && !reply->error && changes_names(&request->terms))
        client->has_written = true;
    return error;
}

void client_unpin(struct client *client, uint64_t pin, bool is_gone)
{
    if (pin != 0 && is_gone) /* Until then the name would be left to the disk. */
        link_call(&client->link, CALL(unpin, pin, true), NULL);
    else if (pin != 0)
        link_post(&client->link, CALL(unpin, pin, false));
}

int client_folder_path(struct client *client, uint64_t folder, char path[PATH_MAX])
{
    struct answer answer = {.wants_tail = true};
    int error = link_call(&client->link, CALL(folder_path, folder), &answer);

    if (!error && (answer.tail_length == 0 || answer.tail_length >= PATH_MAX))
        error = -ENOENT;
    if (!error)
        memcpy(path, answer.tail, answer.tail_length + 1);
    free(answer.tail);
    return error;
}

uint64_t client_draft_inode(struct client *client, uint64_t draft)
{
    uint64_t inode;

    return link_call(&client->link, CALL(draft_inode, draft), ANSWER(inode)) == 0 ? inode : 0;
}
