/* The status of the whole instance, as JSON. */
#pragma once

#include "server/runtime/request.h"

HANDLER(status);
HANDLER(report);
