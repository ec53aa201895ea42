/* Promise 7 for drafts. A cut takes those that are due, and such a draft is made real before it is retired.
 * From then on it is kept as any other file is. */
#pragma once

#include "server/deferred/private.h"

void tree_join_rounds(struct tree *tree);
