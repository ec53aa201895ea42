#include "client/names.h"

#include "client/fresh.h"
#include "client/keep_alone.h"
#include "client/state.h"
#include "common/direct_calls.h"
#include "common/hash.h"
#include "common/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void client_take_turn(struct client *client, int folder, const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    char parent[PATH_MAX];
    struct glance glance;

    path_folder(path, parent);
    if (file_glance(folder, parent, 0, &glance) == 0)
        link_call(&client->link,
                  CALL(take_turn, hash_bytes(hash_name(name), &glance.inode, sizeof glance.inode)), NULL);
}

int client_doom(struct client *client, int fd, bool is_marked, struct removal *removal)
{
    struct doomed_message message = {0};
    struct doomed_reply reply;
    /* An old count of its links could cost the bytes of a file that still has a name. */
    int error = is_marked ? client_catch_up(client, fd, NULL, true) : 0;

    error = error ? error : file_examine(fd, &message.facts);
    if (!error)
        error = link_call_about(&client->link, (struct call){MESSAGE_doomed, &message, NULL, 0, NULL}, fd,
                                true, ANSWER(reply));
    if (!error)
        *removal = (struct removal){reply.facts, reply.facts.traits.coherence == COHERENT ? 0 : name_of(fd),
                                    reply.is_known};
    return error;
}

void release_doomed(int *fd)
{
    if (*fd < 0 || !traits_of(*fd).renames_held)
        return;
    close(*fd);
    *fd = -1;
}

/* Where the file system can tell, a link that was made meanwhile counts too. */
static uint32_t count_links(int fd, const struct removal *removal)
{
    const struct file_facts *before = &removal->facts;
    struct disk_state now;

    if (!removal->is_known || before->traits.coherence != COHERENT || file_describe(fd, NULL, &now) != 0)
        return before->disk.links - (before->disk.links > 0);
    return now.links;
}

int client_unlinked(struct client *client, int fd, const struct removal *removal)
{
    struct act_message message = {
        .facts = removal->facts, .lost_name = removal->name, .action = FILE_UNLINKED};

    message.facts.disk.links = count_links(fd, removal);
    return link_call(&client->link, (struct call){MESSAGE_act, &message, NULL, 0, NULL}, NULL);
}

int client_renamed(struct client *client, int fd, uint64_t old_name)
{
    struct act_message message = {.lost_name = old_name, .action = FILE_RENAMED};
    char path[PATH_MAX];
    const int error = file_examine(fd, &message.facts);
    const size_t length = file_current_path(fd, path) == 0 ? strlen(path) : 0;

    return error ? error
                 : link_call_about(&client->link, (struct call){MESSAGE_act, &message, path, length, NULL},
                                   fd, false, NULL);
}

/* Returns the descriptor, or -errno. */
static int find_file(struct client *client, const char *path)
{
    for (struct looking looking = {.folder = AT_FDCWD, .path = path};;) {
        const int fd = direct_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);

        if (fd < 0 || client_catch_up(client, fd, &looking, false) != -ESTALE || !look_again(&looking))
            return fd;
        close(fd);
    }
}

int client_delete(struct client *client, const char *path)
{
    struct removal removal;
    struct glance glance;
    int fd = find_file(client, path);
    const bool is_file = fd >= 0 && file_glance(fd, "", AT_EMPTY_PATH, &glance) == 0 && glance.is_regular;
    const int unheard = is_file ? client_doom(client, fd, true, &removal) : 0;

    if (unheard)
        keep_alone(&client->settings, fd);
    release_doomed(&fd);
    int error = direct_unlink(AT_FDCWD, path, 0);
    if (error)
        explain(error, "cannot delete %s: %s", path, error_text(error));
    else if (is_file && !unheard)
        client_unlinked(client, fd, &removal); /* A server that misses it finds out at the flush. */
    if (fd >= 0)
        close(fd);
    return error;
}

int client_folder_renamed(struct client *client, const char *from, const char *to, bool exchanged)
{
    struct call call = CALL(folder_renamed, exchanged);
    const size_t length = strlen(from) + 1 + strlen(to);
    char *paths = malloc(length + 1);

    if (!paths)
        return -ENOMEM;
    stpcpy(stpcpy(paths, from) + 1, to);
    call.tail = paths;
    call.tail_length = length;
    int error = link_call(&client->link, call, NULL);
    free(paths);
    return error;
}
