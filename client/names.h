/* Tells the cache that a file loses or changes its name. All that is needed of the file is taken beforehand:
 * on a shared file system a descriptor may not outlive the deletion, or must not be held during it. */
#pragma once

#include "client/client.h"
#include "common/file_key.h"

struct removal {
    struct file_facts facts; /* The file as it was just before it lost the name. */
    uint64_t name;
    bool is_known; /* The cache knows the file. */
};

/* The regular file `fd` is about to lose the name that it was opened by. `is_marked` is false only if it
 * surely has no mark. */
int client_doom(struct client *client, int fd, bool is_marked, struct removal *removal);

/* Closes `fd`, and sets it to -1, where holding it would change what the deletion does. */
void release_doomed(int *fd);

/* Follows `client_doom`, once the file has lost that name. */
int client_unlinked(struct client *client, int fd, const struct removal *removal);

/* `old_name` is what `name_of` gave before. */
int client_renamed(struct client *client, int fd, uint64_t old_name);

/* Waits until no other process is replacing or deleting that name, and keeps them waiting until the client
 * disconnects. */
void client_take_turn(struct client *client, int folder, const char *path);
