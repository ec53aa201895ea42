/* This node's work on the files of a dead run, as their decider and as a holder of their bytes. */
#pragma once

#include "recovery/dead_run.h"
#include "recovery/plan.h"

/* Reads what other nodes have posted, then decides, replays and finishes whatever it can, and posts the
 * results. The decisions in `files` and the replays in the run's parts are up to date afterwards. Only
 * trouble with the board is returned: a file's own failure is in `plan_failure`. */
int duties_do(const struct dead_run *run, struct planned_file *files);
