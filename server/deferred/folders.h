/* Every server has the whole table of a tree's folders, so that it can follow a path alone, and its recovery
 * needs no other node. A folder's facts change only under the lock on its name. */
#pragma once

#include "server/deferred/private.h"

struct folder *folder_find(const struct tree *tree, uint64_t id);
struct folder *folder_named(const struct tree *tree, const struct name *name);
struct name folder_name(const struct folder *folder);

/* Gives the path of the folder, or unless `text` is NULL, that of the name `text` in it. */
int folder_path(const struct tree *tree, const struct folder *folder, const char *text, char path[PATH_MAX]);

bool folder_is_within(const struct folder *folder, const struct folder *top);

/* Goes through `top` and all below it, parents first. */
struct folder *folder_after(const struct folder *folder, const struct folder *top);
#define FOR_EACH_FOLDER(each, top)                                                                           \
    for (struct folder * (each) = (top); each; (each) = folder_after(each, top))

/* Gives all servers the next version of a folder's facts, and waits. */
void folder_announce(struct tree *tree, struct folder_facts facts, const char *text);

/* The same for a rename, which then counts on all nodes or on none, whenever the servers are killed. */
void folder_announce_move(struct tree *tree, struct folder_facts facts, const struct name *to);

/* Has all servers take a step, and waits. `flags`, which may be NULL, gets those of all answers together. */
int folder_step_all(struct tree *tree, uint64_t folder, enum folder_step step, uint64_t *flags);

/* Takes the folder `top`, and all below it, out of this server's table. */
void folder_forget(struct tree *tree, struct folder *top);

HANDLER(folder_put);
HANDLER(folder_path);
