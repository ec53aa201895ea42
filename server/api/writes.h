/* The little that a writer asks of its server: logs and chunks, room in its ring, and commits. */
#pragma once

#include "server/runtime/request.h"

HANDLER(log);
HANDLER(chunk);
HANDLER(drain);
HANDLER(commit);
