/* Hands each request to the handler that protocol/messages.def names. */
#pragma once

#include "server/runtime/request.h"

int dispatch(struct request *request);
