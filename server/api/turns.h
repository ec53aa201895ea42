/* Processes that replace or delete one name take turns. Each tells the cache of the file that it has found
 * there, so without turns a file could go unreported, and would be taken for one that an outsider has moved
 * away. A turn lasts until its session ends or takes another. One that is held for long passes to the next in
 * line. */
#pragma once

#include "server/runtime/request.h"

void turn_end(struct session *session);

HANDLER(take_turn);
HANDLER(turn);
