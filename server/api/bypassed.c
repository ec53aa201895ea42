#include "server/api/bypassed.h"

#include "common/fatal.h"
#include "common/json_text.h"

#define MOST_FILES 8

struct bypassed {
    struct bypassed_file {
        char *path;
        char *call;
        uint64_t size;
    } files[MOST_FILES];
};

json_t *bypassed_describe(const struct server *server)
{
    json_t *list = json_array();

    for (size_t i = 0; server->bypassed && i < MOST_FILES; i++) {
        const struct bypassed_file *file = &server->bypassed->files[i];

        if (file->path)
            json_array_append_new(list, json_pack("{s:o,s:I,s:o}", "path", json_text(file->path), "size",
                                                  (json_int_t)file->size, "demoted_by",
                                                  *file->call ? json_text(file->call) : json_null()));
    }
    return list;
}

/* The entry for `path`, or else the smallest. */
static struct bypassed_file *find_place(struct bypassed *bypassed, const char *path)
{
    struct bypassed_file *smallest = bypassed->files;

    for (struct bypassed_file *file = bypassed->files; file < bypassed->files + MOST_FILES; file++) {
        if (file->path && strcmp(file->path, path) == 0)
            return file;
        if (file->size < smallest->size)
            smallest = file;
    }
    return smallest;
}

int on_bypassed(struct request *request, const struct bypassed_message *message)
{
    struct server *server = request->server;
    const char *call = request_second_text(request);

    if (!call || request->tail_length > 2 * PATH_MAX)
        return -EINVAL;
    if (!server->bypassed)
        server->bypassed = NEW(struct bypassed);
    struct bypassed_file *file = find_place(server->bypassed, request->tail);
    if (message->size > file->size) {
        must_set_text(&file->path, request->tail);
        must_set_text(&file->call, call);
        file->size = message->size;
    }
    return 0;
}
