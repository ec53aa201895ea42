/* A process that has met a draft goes on seeing the draft's `st_ino` once that is real. `cp`, `git` and
 * SQLite compare two looks at one file, and give up if they differ.
 *
 * Only the latest meetings are remembered. These calls take no lock, and keep errno. */
#pragma once

#include "client/deferred.h"

/* `way` is how the draft was met: the hash of a path, or a descriptor's number. */
void inodes_note_meeting(uint64_t way, const struct draft_status *draft);

/* Is called when that way leads to the disk. If it led to a draft before, asks which inode that has got.
 * `client` may be NULL. */
void inodes_follow(uint64_t way, struct client *client);

uint64_t inode_as_met(uint64_t device, uint64_t inode);
