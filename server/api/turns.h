/* Processes that replace or delete one name take turns. Each tells the cache of the file that it has found
 * there, so without turns a file could go unreported, and would be taken for one that an outsider has moved
 * away.
 *
 * A turn lasts until its session ends. */
#pragma once

#include "server/runtime/request.h"

int on_take_turn(struct request *request, const struct take_turn_message *message);
int on_turn(struct request *request, const struct turn_message *message);

void turn_end(struct session *session);
