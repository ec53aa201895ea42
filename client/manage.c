/* Requests about files that need not be open, and about the whole instance. */
#include "client/state.h"

#include "common/direct_calls.h"
#include "common/log.h"

#include <string.h>

int client_act(struct client *client, int fd, enum file_action action, uint64_t argument,
               struct cached_file *state)
{
    struct call call = CALL(act, .argument = argument, .action = action);
    struct act_reply reply;

    call.fd = &fd;
    int error = link_call(&client->link, call, ANSWER(reply));
    if (error == 0 && state)
        *state = (struct cached_file){.known = reply.known, .marked = reply.marked, .size = reply.size};
    return error;
}

int client_delete(struct client *client, const char *path)
{
    int fd = direct_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);
    int error = fd < 0 ? fd : direct_unlink(AT_FDCWD, path, 0);

    if (error)
        explain(error, "cannot delete %s: %s", path, strerror(-error));
    else
        error = client_act(client, fd, FILE_UNLINKED, 0, NULL);
    if (fd >= 0)
        close(fd);
    return error;
}

int client_folder_renamed(struct client *client)
{
    return link_call(&client->link, CALL(folder_renamed, 0), NULL);
}

int client_flush_all(struct client *client, bool start)
{
    return link_call(&client->link, CALL(flush_all, start), NULL);
}

int client_stop(struct client *client, bool discard, bool leave)
{
    return link_call(&client->link, CALL(stop, discard, leave), NULL);
}

int client_status(struct client *client, bool files, char **json)
{
    struct answer answer = {.wants_tail = true};
    int error = link_call(&client->link, CALL(status, files), &answer);

    if (error == 0)
        *json = answer.tail;
    return error;
}
