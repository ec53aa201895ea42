/* Staging on behalf of another node: the server runs `univistor put --orders` beside itself, so that the
 * reads take the client's own path into the cache. */
#pragma once

#include "server/runtime/request.h"

HANDLER(stage);
