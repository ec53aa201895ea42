#include "cli/reader.h"

#include "cli/deferred.h"
#include "common/direct_calls.h"
#include "common/log.h"
#include "common/mark.h"

#include <stdlib.h>

static int visit_blocks(struct client_file *file, block_visitor visit, void *arg)
{
    struct piece piece = {.length = READER_BLOCK, .memory = malloc(READER_BLOCK), .count = 1};
    int result = piece.memory ? 0 : -ENOMEM;

    for (uint64_t done = READER_BLOCK; result == 0 && done == READER_BLOCK; piece.offset += done) {
        result = client_read(file, &piece, 1, &done);
        if (result == 0 && done > 0)
            result = visit(piece.memory, done, piece.offset, arg);
    }
    free(piece.memory);
    return result < 0 ? result : 0;
}

int read_through_cache(struct client *client, const struct settings *settings, const char *path,
                       block_visitor visit, void *arg)
{
    struct open_request request = {.path = path, .flags = OPEN_READ, .settings = settings};
    struct client_file *file;

    int error = deferred_prepare(client, path, NAME_USE, NULL) ?: client_open(client, &request, &file);
    if (error)
        return error;
    error = visit_blocks(file, visit, arg);
    struct held_error held;
    error_hold(&held, error);
    const int closing = client_close(file);
    return error ? error_restore(&held) : closing;
}

int act_on_path(struct client *client, const char *path, enum file_action action, struct cached_file *state)
{
    int fd = direct_open(AT_FDCWD, path, O_PATH, 0);

    if (fd < 0)
        return fd;
    bool is_foreign = mark_check(fd, path, client_run(client), client_settings(client)->state_dir) == -EBUSY;
    int error = is_foreign ? -EBUSY : client_act(client, fd, action, 0, state);
    close(fd);
    return error;
}
