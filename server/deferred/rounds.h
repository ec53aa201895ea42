/* Has drafts take part in the rounds of server/rounds/cutter.h, so that the disk always has a whole
 * checkpoint. A cut takes the drafts that are due, and such a draft is made real before it is retired. From
 * then on it is kept as any other file is. */
#pragma once

#include "server/deferred/private.h"

void tree_join_rounds(struct tree *tree);
