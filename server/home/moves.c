#include "server/home/moves.h"

#include "server/home/file.h"
#include "server/member/views.h"
#include "server/runtime/calls.h"

#include <stdio.h>

/* False if `path` does not lie in the folder `from`, or would be too long in `to`. */
static bool follow(const char *path, const char *from, const char *to, char moved[PATH_MAX])
{
    const size_t length = strlen(from);

    return strncmp(path, from, length) == 0 && path[length] == '/' &&
           snprintf(moved, PATH_MAX, "%s%s", to, path + length) < PATH_MAX;
}

struct folder_move {
    struct server *server;
    const char *from;
    const char *to;
    bool exchanged;
    uint64_t *files;
};

static bool follows(const struct folder_move *move, const struct home_file *file, char moved[PATH_MAX])
{
    return follow(file->path, move->from, move->to, moved) ||
           (move->exchanged && follow(file->path, move->to, move->from, moved));
}

/* Only marked files matter: they are the ones that recovery would have to find. */
static void move_files(struct folder_move *move)
{
    char moved[PATH_MAX];
    size_t count = 0;

    for (const struct home_file *file = move->server->homes->marked; file; file = file->marked_next) {
        if (follows(move, file, moved))
            APPEND(move->files, count, file->id);
    }
    for (size_t i = 0; i < count; i++) {
        struct home_file *file = home_enter(move->server, move->files[i]);

        if (file && follows(move, file, moved))
            home_rename(file, moved);
        if (file)
            home_leave(file);
    }
    free(move->files);
}

int on_folder_renamed(struct request *request, const struct folder_renamed_message *message)
{
    struct server *server = request->server;
    const char *to = request_second_text(request);

    if (*request->tail != '/' || !to || *to != '/')
        return -EINVAL;
    if (request->connection) {
        replies_free(server, peer_call_all(server, request_as_message(request)));
        return 0;
    }
    if (request->peer != server->rank && server->count > server->local_count) {
        view_note_folder(server, request->tail);
        view_note_folder(server, to);
    }
    move_files(&(struct folder_move){server, request->tail, to, message->exchanged, NULL});
    return 0;
}

int on_moved(struct request *request, const struct moved_message *message)
{
    struct home_file *file = home_enter(request->server, message->file);

    if (!file)
        return 0;
    /* If the home has heard of a newer name meanwhile, the primary needs that one. */
    home_rename(file, strcmp(file->path, request->tail) == 0 ? request_second_text(request) : file->path);
    home_leave(file);
    return 0;
}
