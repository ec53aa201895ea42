/* A member's part in a spare: a version of a file that goes to a hidden file of its own, because the program
 * is rewriting the real one. A spare has members as a file has. They share the file's bytes in the logs, and
 * take from the file on disk what the cache does not have. */
#pragma once

#include "flush/block.h"
#include "server/member/private.h"

/* These orders go to the file's members. `freeze` makes the spare's members. */
ORDER_HANDLER(freeze);
ORDER_HANDLER(carry_over);
ORDER_HANDLER(stop_keeping);

/* These orders go to the spare's members. */
ORDER_HANDLER(make_spare);
ORDER_HANDLER(open_spare);
ORDER_HANDLER(finish_spare);

/* The hidden file, or -1. */
int spare_descriptor(const struct member *member);

/* Fills what a block lacks of `range` from the file on disk, if the member is a spare's. Waits. */
int spare_fill(const struct member *member, struct range range, struct flush_block *block);

/* Closes the hidden file and frees the spare, if the member has one. Waits. */
void spare_free(struct member *member);
