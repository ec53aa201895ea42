/* What the cache does to a tree's folders on the disk. Each of these takes locks on names, and waits, so its
 * caller holds none. */
#pragma once

#include "server/deferred/private.h"

/* Makes it real, with the folders above it. Succeeds too if it has gone. */
int folder_make_real(struct tree *tree, uint64_t id);

/* The same for those below `top` that `is_wanted` picks, side by side. */
int folders_make_real(struct tree *tree, uint64_t top,
                      bool (*is_wanted)(const struct tree *, const struct folder *));

/* Takes the real folder of that name into the table. False if there is none. */
bool folder_adopt(struct tree *tree, const struct name *name);

/* Gives the shards all that the disk has in it. If that fails, it becomes plain. */
void folder_list(struct tree *tree, uint64_t id);

/* If that fails, the root becomes plain. */
void tree_mark(struct tree *tree);

/* This one needs the lock on the root's name. */
int tree_unmark(struct tree *tree);

/* Notes, and tells the user, that what was to be `path` is at `beside`. */
void tree_note_diversion(struct tree *tree, const char *path, const char *beside);

/* Only on the disk. Waits. */
int tree_change_mark(struct tree *tree, bool sets);
HANDLER(mark_tree);

/* Waits while this node may still take the path for what it was before another node renamed a folder. */
void tree_await_view(const struct tree *tree, const char *path);
