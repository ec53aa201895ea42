/* Finds servers that have fallen silent, as those of a lost node do. Each server watches the next. If that
 * one does not answer in UNIVISTOR_PEER_TIMEOUT, or `univistor recover --lost` asks, it calls the roll. If
 * any is silent then, it notes their hosts on the board, and all servers break off: they exit, and keep their
 * logs for recovery. */
#pragma once

#include "server/runtime/request.h"

void roll_start(struct server *server);

HANDLER(ping);
HANDLER(roll_call);
HANDLER(break_off);
