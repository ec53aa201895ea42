/* Keeps the paths of marked files right when a folder is renamed, or a primary finds its file under a new
 * name. */
#pragma once

#include "server/runtime/request.h"

HANDLER(folder_renamed);
HANDLER(moved);
