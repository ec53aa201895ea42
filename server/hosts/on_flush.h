/* Runs the program that `on_flush` names for each file that has arrived, a few at a time and in order. */
#pragma once

#include "server/runtime/request.h"

void on_flush_start(struct server *server);

/* Does not wait, and does nothing without the setting. */
void on_flush_announce(struct server *server, const char *path);

/* Waits until all have run. With `reports`, fails if one has ever failed. */
HANDLER(await_programs);
