/* Which files are demoted: some process may have a real descriptor or a mapping of each. Nothing tells a
 * server when the last of those goes, so this outlasts the file's time in the cache. It ends with the file's
 * deletion, or when a process has found that nobody on its node has the file open, and no other server has
 * had a user of it. */
#pragma once

#include "server/home/private.h"

bool demotions_have(const struct server *server, const struct file_key *key);

/* A process of server `user` is about to use the disk's copy. Returns a number that the next such call makes
 * stale. */
uint64_t demotions_add(struct server *server, const struct file_key *key, int user);

/* Does nothing if `number` is stale, or if another server than `user` has had a user of the file. */
void demotions_lift(struct server *server, const struct file_key *key, int user, uint64_t number);

void demotions_forget(struct server *server, const struct file_key *key);
