/* The shards of a tree's names. Whoever looks at a name or changes it holds its lock. No holder of a lock
 * waits for a draft, or for a program; and only a rename takes more than one. */
#pragma once

#include "server/deferred/private.h"

/* The name under which the deferred folder itself is locked. */
#define ROOT_NAME (&(const struct name){0})

/* Waits. -ERR_OUTDATED if the shard does not know the folder: it has gone, or word of it is on its way. */
int name_lock(struct tree *tree, const struct name *name, struct name_entry *entry);

/* These do not wait. `place` is for ENTRY_SET. */
void name_unlock(struct tree *tree, const struct name *name, enum entry_change change,
                 struct draft_place place);
void name_unpin(struct tree *tree, const struct name *name, bool is_gone);

static inline void name_leave(struct tree *tree, const struct name *name)
{
    name_unlock(tree, name, ENTRY_KEEP, (struct draft_place){0});
}

/* Whether any name in this server's shard is pinned. */
bool names_are_pinned(const struct tree *tree);

/* A list of names that is being made. Starts out zeroed; its owner frees the bytes. */
struct name_list {
    char *bytes;
    size_t length;
    size_t room;
};

void name_list_add(struct name_list *list, uint64_t id, uint8_t type, const char *text);

HANDLER(name_lock);
HANDLER(name_unlock);
HANDLER(name_unpin);
HANDLER(names_on_disk);
HANDLER(list_drafts);
