/* Answers what a program wants of a path in a deferred folder. protocol/deferred.h has the verbs. */
#pragma once

#include "server/runtime/request.h"

HANDLER(name_call);
