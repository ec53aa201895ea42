/* What the cache does to a tree's folders on the disk. Each of these takes locks on names, and waits, so its
 * caller holds none. */
#pragma once

#include "server/deferred/private.h"

/* Makes the folder real, with the folders above it. Succeeds too if it has gone. */
int folder_make_real(struct tree *tree, uint64_t id);

/* The same for those below `top` that `is_wanted` picks, side by side. */
int folders_make_real(struct tree *tree, uint64_t top,
                      bool (*is_wanted)(const struct tree *, const struct folder *));

/* Takes the real folder of that name into the table. False if there is none. */
bool folder_adopt(struct tree *tree, const struct name *name);

/* Gives the shards all the names that the disk has in the folder. If that fails, the folder becomes plain:
 * all below it is left to the disk. */
void folder_list(struct tree *tree, uint64_t id);

/* Marks the deferred folder, unless it has its mark. If that fails, its root becomes plain. */
void tree_mark(struct tree *tree);

/* Takes the mark off. Unlike the others, it needs the caller to hold the lock on the root's name. */
int tree_unmark(struct tree *tree);

/* Notes, and tells the user, that what was to be `path` is at `beside`. */
void tree_note_diversion(struct tree *tree, const char *path, const char *beside);

/* Sets or removes the mark on the disk, and leaves the root's facts as they are. Waits. */
int tree_change_mark(struct tree *tree, bool sets);
HANDLER(mark_tree);

/* Waits while this node may still take the path for what it was before another node renamed a folder. */
void tree_await_view(const struct tree *tree, const char *path);
