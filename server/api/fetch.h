/* Gives a file's bytes to readers that cannot reach them, and to other servers' flushes. */
#pragma once

#include "server/runtime/request.h"

HANDLER(fetch);
