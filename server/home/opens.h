/* Opens and closes, at the file's home. */
#pragma once

#include "server/home/private.h"

/* Counts each open for writing as closed, and as a reader's from now on. Needs the mutex. */
void home_close_writers(struct home_file *file);

HANDLER(home_open);
HANDLER(home_close);
