/* Opens, at the process's own server. Only an open's leader goes on to the file's home; the other ranks join.
 */
#pragma once

#include "server/runtime/request.h"

HANDLER(open);
HANDLER(join);
