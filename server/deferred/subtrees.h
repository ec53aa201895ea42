/* What concerns a folder and all below it, and so all servers. */
#pragma once

#include "server/deferred/private.h"

/* Makes all below the folder real, or with FOLDER_FLUSH_DUE what is due. `step` may also be FOLDER_DRAIN,
 * which the caller has to undo. Waits, and takes locks on names. */
int subtree_flush(struct tree *tree, uint64_t id, enum folder_step step);

/* Has all servers forget the folder, whose name the caller has locked. -ENOTEMPTY if drafts lie below it, and
 * -ERR_OUTDATED if names there are in use. Waits. */
int subtree_forget(struct tree *tree, uint64_t id);

/* Takes the tree's mark off unless it is behind, and forgets its names unless it has drafts. Waits. */
int tree_release(struct tree *tree);

HANDLER(folder_step);
HANDLER(release_tree);
