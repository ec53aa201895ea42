/* A simulated MPI job: ranks on random nodes open the user's file together, take some steps with a barrier
 * after each, and close it. If a rank fails or is killed, the launcher kills the others. */
#pragma once

#include "tests/world/user.h"

void job_run(struct user *user, bool writes);
