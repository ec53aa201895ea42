/* Remembers which inodes this server's latest drafts got when they were made real, for
 * preload/defer/inodes.h. */
#pragma once

#include "server/deferred/private.h"

void inodes_note(struct server *server, uint64_t draft, uint64_t inode);

HANDLER(draft_inode);
