/* Opens and closes, at the file's home. */
#pragma once

#include "server/runtime/request.h"

HANDLER(home_open);
HANDLER(home_close);
